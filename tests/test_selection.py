"""Candidates are judged on all of the validation data, the ends of its records included."""

from types import SimpleNamespace

import numpy as np
import pytest

from nosmooth.architectures import Problem, Task
from nosmooth.architectures.selection import held_out_error
from nosmooth.architectures.targets import squared_error
from nosmooth.data import Examples


@pytest.mark.parametrize("lengths", [(90, 70), (64, 640), (70, 70)])
def test_every_records_last_sample_is_judged(lengths):
    bounds = np.cumsum([0, *lengths])
    x, y = np.zeros((2, bounds[-1], 1), np.float32)
    train = Examples.from_arrays(*np.zeros((2, 3, 1000, 1)))
    for end in bounds[1:]:
        wrong = x.copy()
        wrong[end - 1] = 1
        problem = Problem(Task("smoothing", 1, 1), train, Examples(wrong, y, bounds))
        error = held_out_error(problem, 32, rows=8192)(SimpleNamespace(smooth=lambda x: x))
        assert error == pytest.approx(1 / bounds[-1])


@pytest.mark.parametrize(("order", "expected"), [(1, (7 / 3) ** 2), (2, 25 / 3)])
def test_errors_are_sized_by_their_power_mean_where_measured(order, expected):
    y = np.array([3, np.nan, -4, 0])
    assert squared_error(np.zeros(4), y, order) == pytest.approx(expected)
