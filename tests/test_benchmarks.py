import numpy as np
import pytest
from click.testing import CliRunner
from scipy.io import savemat

from benchmarks import recordings
from benchmarks.__main__ import main
from benchmarks.composition import judge_rollouts
from benchmarks.delay_windows import DelayRegressor
from benchmarks.simulated import PURPOSES, UNOBSERVABLE, Data
from benchmarks.store import Store
from nosmooth.datasets import EXPERIMENTS
from nosmooth.presets import paper_estimator


@pytest.fixture(autouse=True)
def _private_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("NOSMOOTH_RESULTS", str(tmp_path / "results"))
    monkeypatch.setenv("NOSMOOTH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NOSMOOTH_AGAIN", "0")


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_the_store_resumes_also_after_a_torn_line(monkeypatch):
    store = Store("trial")
    assert store.run({"a": 1, "b": 2}, lambda: {"error": np.float32(0.5)}) == {"error": 0.5}
    with store.path.open("a") as file:
        file.write('{"key": {"a": 2}, "val')

    assert store.run({"b": 2, "a": 1}, pytest.fail) == {"error": 0.5}
    assert store.run({"a": 2}, lambda: {"error": 7}) == {"error": 7}
    monkeypatch.setenv("NOSMOOTH_AGAIN", "1")
    store.run({"a": 1, "b": 2}, lambda: {"error": 3})
    assert [record["values"]["error"] for record in store.records()] == [3, 7]
    assert {"machine", "cores", "versions", "commit"} <= store.records()[0]["provenance"].keys()


def test_no_two_purposes_or_seeds_share_trajectories():
    sets = [Data("lorenz63-smoothing", 2, seed=seed) for seed in (0, 1)]
    starts = {data.draw(purpose, 1)[0][0, 0, 0] for data in sets for purpose in PURPOSES}
    assert len(starts) == 2 * len(PURPOSES)


def test_variants_change_only_what_is_observed():
    X, y = Data("lorenz63-smoothing", 100).training_set()
    noisy, same = Data("lorenz63-smoothing", 100, noise=0.5, missing=0.1).training_set()
    z, xy = Data(UNOBSERVABLE, 100).training_set()

    assert np.array_equal(same, y)
    assert (np.nanstd(noisy - X), np.isnan(noisy).mean()) == pytest.approx((0.5, 0.1), rel=0.1)
    assert np.array_equal(np.dstack([xy, z]), np.dstack([X, y]))


def test_a_run_is_stored_once_and_later_commands_reuse_its_model(tmp_path):
    common = ["lorenz63-forecasting", "--quick", "-a", "constant"]
    run("experiment", *common)
    run("paper", *common, "-o", tmp_path / "paper")

    store = Store("experiment")
    assert len(store.path.read_text().splitlines()) == 1
    assert store.records()[0]["values"]["improvement"] == pytest.approx(0, abs=1e-5)
    checks = {record["key"]["check"]: record["values"] for record in Store("checks").records()}
    assert checks["composition"]["bounded"] == 0
    drawn = sorted(path.name for path in (tmp_path / "paper").iterdir())
    assert drawn == ["figure-3a.png", "figure-3b.png", "tables.md"]


def test_frozen_and_exploding_rollouts_do_not_count_as_bounded():
    data = Data("lorenz63-forecasting", 1)
    true = data.draw("rollout", 6, horizon=3000)[1]
    pred = true.copy()
    pred[0, 900:] = pred[0, 900]
    pred[1] *= 2
    values = judge_rollouts(true, pred, data)
    assert (values["bounded"], values["floor"]["bounded"]) == (4, 6)


def test_the_report_shows_the_fullest_run_with_its_budget_and_admits_the_rest(tmp_path):
    def add(store, architecture, budget, error, seed=0, test=2000):
        key = vars(Data("ks-smoothing", 500, test, seed))
        key = key | {"architecture": architecture, "budget": budget, "parameters": None}
        values = {"mean": error, "fit_seconds": budget, "fit": f"{budget}-{seed}"}
        Store(store).add(key, values, cores=2)

    add("experiment", "patch-attention", 10, 0.0001)
    add("experiment", "patch-attention", 60, 0.002)
    add("experiment", "patch-attention", 60, 0.004, seed=1)
    add("experiment", "patch-attention", 600, 0.0002, test=8)
    add("peers", "ridge", 120, 0.001)
    run("report", "-o", tmp_path / "report")

    rows = (tmp_path / "report" / "experiments.md").read_text("utf-8").splitlines()
    assert rows[4] == (
        "| ks-smoothing | 0.0094 | 0.001 (ridge; 120 s, 2 cores) | 0.0005 "
        "| **0.003 (0.002, 0.004)** | missed; behind ridge | 60 s, 2 cores | 500 |"
    )
    assert rows[2].count("not run") == 5
    assert (tmp_path / "report" / "time.png").exists()


def test_measured_splits_follow_the_protocol(tmp_path):
    cells = np.empty((30, 1), object)
    for piece in range(30):
        cells[piece, 0] = 10_000 * piece + np.arange(2667) + 0.1 * np.arange(4)[:, None]
    savemat(tmp_path / "double_pendulum.mat", {"Y_id": cells[:26], "Y_vad": cells[26:]})
    np.save(tmp_path / "santafe_laser.npy", np.arange(10_093)[:, None])
    rows = "".join(f"{row},{-row},\n" for row in range(131_072))
    (tmp_path / "silverbox.csv").write_text('"V1","V2",\n' + rows)
    smoothing, forecasting, laser, silverbox = (f(tmp_path) for f in recordings.TASKS.values())

    assert [x[0, 0] // 10_000 for x in smoothing.X_test] == [2, 7, 12, 17, 22, 27]
    assert len(smoothing.X_train) == 24
    assert smoothing.y_train[2][1] == pytest.approx([30_010.1, 30_010.2, 30_010.3])
    assert forecasting.y_test[:2, 0, 0].tolist() == [21_000, 21_100]
    assert (laser.X_train[-1, 0], laser.X_test[0, 0, 0], laser.y_test[1, -1, 0]) == (
        7999,
        8000,
        8159,
    )
    assert silverbox.X_train[[0, -1], 0].tolist() == [40_650, 105_711]
    assert (np.nanmax(silverbox.y_test), np.nanmin(silverbox.y_test)) == (-105_912, -127_399)


def test_the_ridge_peer_solves_linear_problems():
    phase = 0.2 * np.arange(260) + np.random.default_rng(0).uniform(0, 6, (10, 1))
    wave, slope = np.sin(phase)[..., None], np.cos(phase)[..., None]
    past, future = np.split(wave, [250], axis=1)

    forecast = DelayRegressor("ridge", 10, max_time=0).fit(past[:8], future[:8]).predict(past[8:])
    assert np.array(forecast) == pytest.approx(future[8:], abs=1e-3)
    smoothed = DelayRegressor("ridge", None, max_time=0).fit(wave[:8], slope[:8]).predict(wave[8:])
    assert np.array(smoothed)[:, 10:-10] == pytest.approx(slope[8:, 10:-10], abs=0.05)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_preset_attends_over_the_whole_window(name):
    definition = EXPERIMENTS[name]
    shrunk = {"architecture__width": 8, "architecture__depth": 1, "batch_size": 2, "max_steps": 1}
    rng = np.random.default_rng(0)
    X, y = (rng.normal(size=(30, n or definition.n_samples, 1)) for n in (0, definition.horizon))
    with pytest.warns(UserWarning, match="no better"):
        window = paper_estimator(name, **shrunk, random_state=0).fit(X, y).architecture_.window_
    assert (window.context, window.block) == (X.shape[1], y.shape[1])
