"""Every built-in passes the checks, and each check catches a plugin that breaks its rule."""

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

from nosmooth import Forecaster, SmoothingRegressor, registry
from nosmooth.architectures import Architecture
from nosmooth.datasets import make_smoothing
from nosmooth.systems import ODE, System
from nosmooth.testing import architecture_checks, system_checks


def built_in(known):
    return [plugin.name for plugin in known.plugins() if plugin.package == "nosmooth"]


class Sound(Architecture):
    """Answers with the mean target, plus a little of the first sample of its window."""

    def __init__(self, *, gain=0.1):
        self.gain = gain

    def fit(self, problem):
        self.task_, self.window_ = problem.task, problem.window(4, block=2)
        self.mean_ = self.learn(problem)
        return self

    def learn(self, problem):
        return np.nanmean(problem.train.y, axis=0)

    def predict(self, x):
        return np.repeat(self.mean_ + self.gain * x[:, :1, :1], self.window_.block, axis=1)


class Oscillator(System):
    dimension = 2
    burn_in = 1.0

    def __init__(self, *, stiffness=1.0):
        self.stiffness = stiffness

    def equations(self, state):
        return state[1], -self.stiffness * state[0]


def broken(base, **members):
    return type("Broken", (base,), members)()


def fit_without_returning(self, problem):
    Sound.fit(self, problem)


def learn_in_place(self, problem):
    problem.train.x[:] *= 2
    return Sound.learn(self, problem)


def learn_into_a_private_name(self, problem):
    self._offset = 1.0
    return Sound.learn(self, problem)


def predict_for_observed_channels_only(self, x):
    return Sound.predict(self, x @ np.eye(self.task_.n_observed, dtype=np.float32))


def smooth_short_records_only(self, x):
    return Sound.smooth(self, x[:, :50])


def equations_in_place(self, state):
    state *= -1
    return state


ARCHITECTURE_FAULTS = [
    ("parameters", {"__init__": lambda self, gain=0.1: setattr(self, "gain", gain * 1)}),
    ("declarations", {"tasks": ("filtering",)}),
    ("declarations", {"features": ("gaps",)}),
    ("fitting", {"fit": fit_without_returning}),
    ("fitting", {"learn": learn_in_place}),
    ("fitting", {"learn": lambda s, p: Sound.learn(s, p) + np.random.default_rng().random()}),
    ("fitting", {"learn": lambda s, p: Sound.learn(s, p) + getattr(s, "mean_", 0) + 1}),
    ("shapes", {"predict": lambda s, x: Sound.predict(s, x)[:, :, :1]}),
    ("shapes", {"predict": lambda s, x: Sound.predict(s, x).squeeze()}),
    ("batches", {"predict": lambda s, x: Sound.predict(s, x - x.mean(axis=0))}),
    ("grids", {"smooth": smooth_short_records_only}),
    ("missing_values", {"learn": lambda s, p: p.train.y.mean(axis=0)}),
    ("small_data", {"learn": lambda s, p: Sound.learn(s, p) + p.validation.x.max()}),
    ("saving", {"learn": lambda s, p: setattr(s, "rule_", np.tanh) or Sound.learn(s, p)}),
    (
        "saving",
        {
            "learn": learn_into_a_private_name,
            "predict": lambda s, x: Sound.predict(s, x) + getattr(s, "_offset", 0),
        },
    ),
    ("lookahead", {"smooth": lambda s, x: Sound.smooth(s, x[:, ::-1])}),
    ("exogenous", {"predict": predict_for_observed_channels_only}),
]
SYSTEM_FAULTS = [
    ("parameters", {"__init__": lambda s, stiffness=1.0: setattr(s, "stiffness", +stiffness)}),
    ("declarations", {"dt": 0}),
    ("declarations", {"channel_names": ["x", "x"]}),
    ("initial_states", {"initial_states": lambda s, n, _: np.random.default_rng().random((n, 2))}),
    ("initial_states", {"initial_states": lambda s, n, _: np.ones((n, 2))}),
    ("equations", {"equations": lambda s, state: state[:1]}),
    ("equations", {"equations": equations_in_place}),
    ("simulation", {"equations": lambda s, state: 10 + state**2, "opaque": True}),
    ("gradients", {"equations": lambda s, state: [float(state[1]), -float(state[0])]}),
]


def run(checks, rule):
    for check in checks:
        if check.rule.__name__ == rule:
            check()


@pytest.mark.parametrize(
    "check",
    [c for name in [*built_in(registry.architectures), Sound()] for c in architecture_checks(name)]
    + [c for name in [*built_in(registry.systems), Oscillator()] for c in system_checks(name)],
)
def test_conformance(check):
    check()


@pytest.mark.parametrize(("rule", "members"), ARCHITECTURE_FAULTS)
def test_a_broken_architecture_fails(rule, members):
    with pytest.raises(AssertionError, match=f"Broken-{rule}"):
        run(architecture_checks(broken(Sound, **members)), rule)


@pytest.mark.parametrize(("rule", "members"), SYSTEM_FAULTS)
def test_a_broken_system_fails(rule, members):
    with pytest.raises(AssertionError, match=f"Broken-{rule}"):
        run(system_checks(broken(Oscillator, **members)), rule)


def test_every_check_has_a_broken_plugin():
    for checks, faults in [
        (architecture_checks(Sound()), ARCHITECTURE_FAULTS),
        (system_checks(Oscillator()), SYSTEM_FAULTS),
    ]:
        assert {check.rule.__name__ for check in checks} == {rule for rule, _ in faults}


def test_only_what_is_declared_is_checked():
    checks = architecture_checks(broken(Sound, tasks=("smoothing",), features=()))
    assert not any("forecasting" in c.__name__ or "lookahead" in c.__name__ for c in checks)
    assert not any(
        "gradients" in c.__name__ for c in system_checks(broken(Oscillator, opaque=True))
    )


@pytest.mark.parametrize("estimator", [SmoothingRegressor(), Forecaster()], ids=repr)
@pytest.mark.parametrize("cut", [np.s_[:, :, :1], np.s_[:, 0], np.s_[:1], np.s_[:, :1]], ids=str)
def test_a_wrong_shape_names_the_plugin(estimator, cut):
    X = np.random.default_rng(0).normal(size=(10, 20, 2))
    plugin = broken(Sound, predict=lambda self, x: Sound.predict(self, x)[cut])
    with pytest.raises(ValueError, match=r"Broken.*shape"):
        estimator.set_params(architecture=plugin).fit(X, X).predict(X)


@pytest.mark.filterwarnings("ignore:The held-out error")
def test_unregistered_objects_work_in_a_search():
    system = ODE(lambda state: (state[1], -state[0]), 2, dt=0.3, burn_in=0)
    X, y = make_smoothing(system, observed=[0], n_trajectories=12, n_samples=30, random_state=0)
    grid = {"architecture__gain": [3.0, 0.0]}
    search = GridSearchCV(SmoothingRegressor(architecture=Sound()), grid, cv=2, error_score="raise")
    assert search.fit(X, y).best_estimator_.architecture_.gain == 0
