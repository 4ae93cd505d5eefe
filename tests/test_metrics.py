import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import signal, stats
from scipy.integrate import solve_ivp
from sklearn.metrics import r2_score, root_mean_squared_error

from nosmooth import metrics

DISTANCES = [
    metrics.wasserstein_distance,
    metrics.state_space_kl,
    metrics.spectral_hellinger,
    metrics.delay_distance,
]
POINTWISE = [
    metrics.relative_l2,
    metrics.normalized_rmse,
    metrics.r2,
    metrics.valid_prediction_time,
]


@pytest.fixture
def pair():
    rng = np.random.default_rng(0)
    true = rng.normal([0, 10, -3], [1, 5, 0.1], size=(6, 40, 3))
    return true, true + rng.normal(0, [0.3, 1, 0.02], size=true.shape)


@pytest.fixture(scope="module")
def lorenz():
    """Two independent runs of Lorenz-63's x."""

    def field(_, u):
        x, y, z = u.reshape(3, -1)
        return np.ravel([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    start = np.random.default_rng(0).uniform(-10, 10, 3 * 80)
    times = 15 + 0.02 * np.arange(1500)
    runs = solve_ivp(field, (0, times[-1]), start, t_eval=times, rtol=1e-5).y[:80, :, None]
    return runs[:40], runs[40:]


def test_pointwise_metrics_match_their_definitions(pair):
    true, pred = pair
    rows, guesses = true.reshape(-1, 3), pred.reshape(-1, 3)
    reference = 2 * true + 1
    mean, scale = reference.mean(axis=(0, 1)), reference.std(axis=(0, 1))
    norm = np.linalg.norm

    assert metrics.r2(true, pred) == pytest.approx(r2_score(rows, guesses))
    assert metrics.relative_l2(true, pred) == pytest.approx(
        [norm(p - t) / norm(t) for t, p in zip(true, pred, strict=True)]
    )
    assert metrics.relative_l2(true, pred, reference) == pytest.approx(
        [norm((p - t) / scale) / norm((t - mean) / scale) for t, p in zip(true, pred, strict=True)]
    )
    expected = root_mean_squared_error((rows / scale).ravel(), (guesses / scale).ravel())
    assert metrics.normalized_rmse(true, pred, reference) == pytest.approx(expected)
    assert metrics.normalized_rmse(true, pred, scale=scale) == pytest.approx(expected)


def test_summary():
    expected = {"mean": 3, "median": 2, "std": np.sqrt(14 / 3), "min": 1, "max": 6}
    assert metrics.summarize([6, 1, 2]) == pytest.approx(expected)


@pytest.mark.parametrize("metric", POINTWISE[:3])
def test_missing_truth_is_as_if_absent(metric, pair):
    true, pred = pair
    lengths = [40, 13, 13, 40, 2, 25]
    ragged = [[y[:n] for y, n in zip(ys, lengths, strict=True)] for ys in pair]
    padded = np.where(np.arange(40)[:, None] < np.reshape(lengths, (6, 1, 1)), true, np.nan)
    assert metric(padded, pred) == pytest.approx(metric(*ragged))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_failed_prediction_is_never_ignored(bad, pair):
    true, pred = pair
    pred[2, 5, 0] = bad
    assert np.isinf(metrics.relative_l2(true, pred)).tolist() == [i == 2 for i in range(6)]
    assert metrics.normalized_rmse(true, pred) == np.inf
    assert metrics.r2(true, pred) == -np.inf
    assert [distance(true, pred) for distance in DISTANCES] == [np.inf, np.inf, 1, np.inf]


@pytest.mark.parametrize("metric", POINTWISE + DISTANCES)
def test_named_channels_are_matched_by_name(metric, pair):
    true, pred = pair
    names = ["a", "b", "c"]
    frames = [[pd.DataFrame(record, columns=names) for record in y] for y in pair]
    frames[1] = [frame[list(np.roll(names, i))] for i, frame in enumerate(frames[1])]
    coords = {"time": np.arange(40) * 0.1, "channel": names}
    cubes = [xr.DataArray(y, coords, ["trajectory", "time", "channel"]) for y in pair]
    turned = cubes[1].sel(channel=["c", "a", "b"]).transpose("channel", "trajectory", "time")

    assert metric(*frames) == pytest.approx(metric(true, pred))
    assert metric(cubes[0], turned) == pytest.approx(metric(true, pred))


@pytest.mark.parametrize("metric", POINTWISE[1:] + DISTANCES)
def test_units_and_offsets_do_not_matter(metric, pair):
    moved = [1e9 + y * [1, 1e3, 50] for y in pair]
    assert metric(*moved) == pytest.approx(metric(*pair), rel=1e-4)


def test_constant_channels_follow_scikit_learn():
    true = np.stack([np.arange(30.0), np.full(30, 0.1), np.full(30, 1e9 + 0.1)], axis=1)
    pred = true + np.array([0.5, 0, 1])
    assert metrics.r2(true, pred) == pytest.approx((r2_score(true[:, 0], pred[:, 0]) + 1 + 0) / 3)


def test_mismatches_say_what_is_wrong(pair):
    true, pred = pair
    with pytest.raises(ValueError, match="3 channels and y_pred has 2"):
        metrics.r2(true, pred[..., :2])
    with pytest.raises(ValueError, match="6 trajectories and y_pred has 5"):
        metrics.r2(true, pred[:5])
    with pytest.raises(ValueError, match="Trajectory 1 has 40 samples in y_true and 9"):
        metrics.r2(true[:2], [pred[0], pred[1, :9]])
    with pytest.raises(ValueError, match=r"lacks the channels \['b'\]"):
        metrics.r2(pd.DataFrame({"a": [1, 2], "b": [3, 4]}), pd.DataFrame({"a": [1, 2], "c": 0}))
    with pytest.raises(ValueError, match="no measured value"):
        metrics.r2(true * np.nan, pred)
    with pytest.raises(ValueError, match="other times"):
        metrics.r2(pd.Series([1.0, 2, 3], [0.0, 1, 2]), pd.Series([1.0, 2, 3], [1.0, 2, 3]))


def test_improvement_over_the_last_measured_value():
    past, true = np.array([0, 2, np.nan]), np.array([4.0, 6.0])
    assert metrics.improvement_over_constant(true, np.array([2.0, 2.0]), past) == 0
    assert metrics.improvement_over_constant(true, np.array([3.5, 5.0]), past) == 0.75


def test_valid_prediction_time_ends_at_the_first_crossing():
    true = np.zeros((3, 5, 1))
    pred = np.array([[0, 0.3, 0.5, 0, 0], [0.1] * 5, [1, 0, 0, 0, 0]])[..., None]
    reference = np.array([-1.0, 1.0])
    assert metrics.valid_prediction_time(true, pred, reference).tolist() == [2, 5, 0]
    assert metrics.valid_prediction_time(
        true, pred, reference, threshold=0.2, dt=0.5, lyapunov_exponent=0.9
    ) == pytest.approx([0.45, 2.25, 0])


@pytest.mark.parametrize("length", [40, 17])
def test_wasserstein_matches_scipy(length, pair):
    true, pred = pair[0], pair[1][:, :length]
    each = [
        stats.wasserstein_distance(true[..., c].ravel(), pred[..., c].ravel()) / true[..., c].std()
        for c in range(3)
    ]
    pooled = stats.wasserstein_distance(true.ravel(), pred.ravel()) / true.std()
    assert metrics.wasserstein_distance(true, pred) == pytest.approx(np.mean(each))
    assert metrics.wasserstein_distance(true, pred, pooled=True) == pytest.approx(pooled)


def test_spectrum_matches_scipy(pair):
    centred = pair[0] - pair[0].mean(axis=(0, 1))
    welch = signal.welch(centred, nperseg=16, detrend=False, return_onesided=False, axis=1)[1]
    assert metrics.power_spectrum(pair[0], 16) == pytest.approx(welch.mean(axis=0)[:9])


def test_kl_of_shifted_gaussians():
    true = np.random.default_rng(0).standard_normal((2000, 2))
    # Kernels of width 1 double each variance, and KL = |shift|² / (2 variance).
    assert metrics.state_space_kl(true, true + np.array([1, 0])) == pytest.approx(0.25, abs=0.04)


def test_kl_and_hellinger_match_dysts(lorenz):
    dysts = pytest.importorskip("dysts.metrics")
    true, pred = (np.hstack(runs[:2, :400]) for runs in lorenz)
    true, pred = (true - true.mean(axis=0)) / true.std(axis=0), (pred - pred.mean(axis=0)) / 14

    assert metrics.spectral_hellinger(
        true, pred, segment=400, window="boxcar", n_frequencies=100
    ) == pytest.approx(dysts.average_hellinger_distance(true, pred))
    np.random.seed(0)  # noqa: NPY002 (dysts draws from the global generator)
    theirs = dysts.estimate_kl_divergence(true, pred, n_samples=10_000, sigma_scale=0.25)
    ours = metrics.state_space_kl(true, pred, bandwidth=0.5, n_samples=10_000)
    assert theirs > 0.3
    assert ours == pytest.approx(theirs, rel=0.1)


def test_only_the_delay_distance_catches_phase_randomised_noise(lorenz):
    true, other = lorenz
    surrogate = metrics.phase_randomize(true, random_state=0)

    assert metrics.wasserstein_distance(true, surrogate) < 1e-12
    assert metrics.spectral_hellinger(true, surrogate) < 0.1
    assert metrics.delay_distance(true, surrogate) > 5 * metrics.delay_distance(true, other)


@pytest.mark.parametrize("distance", DISTANCES)
def test_distances_pass_another_true_run_despite_gaps_and_fail_a_stuck_one(distance, lorenz):
    true, other = lorenz
    gappy = true.copy()
    gappy[::3, 700:720] = np.nan
    assert distance(gappy, other) < 0.1 < distance(gappy, np.full_like(other, 8.0))
