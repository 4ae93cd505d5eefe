import numpy as np
import pytest

from nosmooth.datasets import (
    EXPERIMENTS,
    LowPass,
    make_experiment,
    make_forecasting,
    make_smoothing,
)
from nosmooth.systems import simulate

SMALL = {"n_trajectories": 150, "n_samples": 20, "random_state": 0}


@pytest.mark.parametrize(
    ("name", "count", "shapes", "figure"),
    [
        ("lorenz63-forecasting", 2000, [(201, 1), (200, 1)], 1.15),
        ("lorenz96-forecasting", 100, [(251, 30), (10, 30)], 0.58),
        ("ks-forecasting", 24, [(401, 128), (8, 128)], 0.264),
    ],
)
def test_the_constant_forecast_scores_as_published(name, count, shapes, figure):
    past, future = make_experiment(name, count, random_state=0)
    assert [past.shape[1:], future.shape[1:]] == shapes
    constant = np.broadcast_to(past[:, -1:], future.shape)
    error = EXPERIMENTS[name].error(future, constant, future).mean()
    assert error == pytest.approx(figure, rel=0.1 if name.startswith("ks") else 0.04)


def test_ks_smoothing():
    X, y = make_experiment("ks-smoothing", 4, random_state=0)
    assert X.shape == y.shape == (4, 401, 128)
    assert EXPERIMENTS["ks-smoothing"].error(y, X, y).mean() == pytest.approx(0.029, rel=0.1)
    modes = np.abs(np.fft.rfft(X)).max(axis=(0, 1))
    assert modes[1:32].min() > 1
    assert modes[[0, *range(32, 65)]].max() < 1e-4


def test_the_lorenz96_channels_are_the_papers():
    X, y = make_experiment("lorenz96-smoothing", 2, as_xarray=True)
    assert y.channel.values.tolist() == [f"u{i}" for i in range(22, 41, 2)]
    assert X.shape == (2, 251, 30)
    past, future = make_experiment("lorenz96-forecasting", 2, as_xarray=True)
    assert past.channel.values.tolist() == [f"u{i}" for i in range(1, 41) if i % 4]
    np.testing.assert_allclose([past.time[-1], future.time[0], future.time[-1]], [5, 5.02, 5.2])


def test_a_long_continuation_follows_the_same_past():
    past, future = make_forecasting("lorenz63", horizon=5, dtype=float, **SMALL)
    same, longer = make_forecasting("lorenz63", horizon=50, dtype=float, **SMALL)
    np.testing.assert_array_equal(same, past)
    np.testing.assert_array_equal(longer[:, :5], future)
    truth = simulate("lorenz63", 150, 70, random_state=0)
    np.testing.assert_array_equal(np.hstack([past, longer]), truth[..., :1])


@pytest.mark.parametrize("observed", [1, -2, "y", ["y"], slice(1, 2), [False, True, False]])
def test_ways_to_name_a_channel(observed):
    X, y = make_smoothing("lorenz63", observed, dtype=float, **SMALL)
    states = simulate("lorenz63", 150, 20, random_state=0)
    np.testing.assert_array_equal(np.dstack([X, y]), states[..., [1, 0, 2]])


def test_a_function_observes_and_the_whole_state_is_hidden():
    X, y = make_smoothing("lorenz63", lambda u: u[..., 0] * u[..., 2], **SMALL)
    np.testing.assert_allclose(X[..., 0], y[..., 0] * y[..., 2], rtol=1e-6)


def test_noise_changes_nothing_else():
    X, y = make_smoothing("lorenz63", ["x", "y"], **SMALL)
    noisy, same = make_smoothing("lorenz63", ["x", "y"], noise=[0.1, 2], **SMALL)
    np.testing.assert_array_equal(same, y)
    np.testing.assert_allclose((noisy - X).std(axis=(0, 1)), [0.1, 2], rtol=0.05)
    again, y_noisy = make_smoothing(
        "lorenz63", ["x", "y"], noise=[0.1, 2], target_noise=1, n_jobs=2, **SMALL
    )
    np.testing.assert_array_equal(again, noisy)
    assert (y_noisy - y).std() == pytest.approx(1, rel=0.05)


def test_an_interrupted_run_to_disk_resumes(tmp_path):
    sizes, interrupt = [], True

    def sensor(states):
        sizes.append(len(states))
        if interrupt and len(states) == 22:
            raise KeyboardInterrupt
        return states[..., 0]

    with pytest.raises(KeyboardInterrupt):
        make_smoothing("lorenz63", sensor, noise=1, path=tmp_path, **SMALL)
    assert not list(tmp_path.glob("*.npy"))
    sizes, interrupt = [], False
    X, y = make_smoothing("lorenz63", sensor, noise=1, path=tmp_path, **SMALL)
    assert sizes.count(64) == 1  # the first chunk, which is compared; the second is not redone
    assert isinstance(X, np.memmap)
    expected = make_smoothing("lorenz63", sensor, noise=1, **SMALL)
    np.testing.assert_array_equal(np.dstack([X, y]), np.dstack(expected))
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), y)


@pytest.mark.parametrize("lost", ["X.npy", "y.npy"])
def test_a_deleted_file_is_made_again(tmp_path, lost):
    expected = np.dstack(make_smoothing("lorenz63", path=tmp_path, **SMALL))
    (tmp_path / lost).unlink()
    np.testing.assert_array_equal(
        np.dstack(make_smoothing("lorenz63", path=tmp_path, **SMALL)), expected
    )


def test_other_data_on_disk_is_never_overwritten(tmp_path):
    X = np.array(make_smoothing("lorenz63", path=tmp_path, **SMALL)[0])
    with pytest.raises(FileExistsError, match="other settings"):
        make_smoothing("lorenz63", "z", path=tmp_path, **SMALL)
    (tmp_path / "progress.json").unlink()
    with pytest.raises(FileExistsError, match=r"X\.npy exists"):
        make_smoothing("lorenz63", "z", path=tmp_path, **SMALL)
    np.testing.assert_array_equal(np.load(tmp_path / "X.npy"), X)
    with pytest.raises(OSError, match="GB free"):
        make_smoothing("lorenz63", n_trajectories=10**15, random_state=0, path=tmp_path / "big")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"observed": "w"}, "one of x, y, z"),
        ({"observed": 3}, "0 to 2"),
        ({"observed": [0, "x"]}, "only once"),
        ({"observed": slice(None)}, "none is hidden"),
        ({"observed": LowPass(0)}, "n_modes"),
        ({"observed": lambda u: u[0]}, "last axis"),
        ({"observed": lambda u: np.log(u[..., 0])}, "not finite in trajectory"),
        ({"noise": -1}, "noise must be"),
        ({"n_trajectories": 10**10}, "pass `path`"),
        ({"path": "unused"}, "random_state"),
    ],
)
def test_bad_requests(arguments, message):
    with np.errstate(invalid="ignore"), pytest.raises(ValueError, match=message):
        make_smoothing("lorenz63", **arguments)


def test_an_unknown_experiment_lists_the_six():
    with pytest.raises(ValueError, match="ks-forecasting"):
        make_experiment("ks")
