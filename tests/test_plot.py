import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

from nosmooth import Forecaster, SmoothingRegressor, plot

pytestmark = pytest.mark.filterwarnings("ignore:The held-out error")

AWKWARD = r"cost $\notacommand_{ and $"


@pytest.fixture(autouse=True)
def _off_screen():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def waves(n_trajectories, n_times):
    rng = np.random.default_rng(0)
    phase = 0.3 * np.arange(n_times) + rng.uniform(0, 6, (n_trajectories, 1))
    clean = np.stack([np.sin(phase), 5 + 3 * np.cos(phase)], axis=2)
    return clean + rng.normal(0, 0.01, clean.shape)


def drawn_text(display):
    with plt.rc_context({"svg.fonttype": "none"}):
        display.figure_.savefig(picture := io.StringIO(), format="svg")
    return picture.getvalue()


def test_the_median_and_worst_trajectories_are_drawn_with_their_intervals():
    true = waves(5, 40)
    pred = true + np.reshape([0.1, 0.9, 0.3, 0.0, 0.5], (5, 1, 1))
    display = plot.TrajectoryDisplay.from_predictions(true, pred, interval=(pred - 1, pred + 2))

    for panel, trajectory in zip(display.axes_[1], [2, 1], strict=True):
        assert panel.lines[0].get_ydata() == pytest.approx(true[trajectory, :, 1])
        assert panel.lines[1].get_ydata() == pytest.approx(pred[trajectory, :, 1])
        band = panel.collections[0].get_paths()[0].vertices[:, 1]
        assert band.max() == pytest.approx(pred[trajectory, :, 1].max() + 2)


def test_a_long_dated_record_shows_its_worst_stretch_under_its_own_names():
    dates = pd.date_range("2024-03-30", periods=3000, freq="min", tz="Europe/Paris")
    true = pd.DataFrame(waves(1, 3000)[0], dates, ["a", AWKWARD])
    pred = true[[AWKWARD, "a"]] + 0.01
    pred.iloc[2500] += 10
    true.iloc[:1000] = np.nan
    display = plot.TrajectoryDisplay.from_predictions(true, pred, channels=[AWKWARD])

    assert display.cases[1].times.equals(dates[2000:])
    assert display.axes_[0, 1].lines[1].get_ydata() == pytest.approx(pred[AWKWARD][2000:])
    assert AWKWARD in drawn_text(display)


def test_estimators_are_drawn_with_the_interval_of_what_is_predicted():
    data = waves(30, 60)
    for model, X, y in [
        (SmoothingRegressor("linear"), data[..., :1], data[..., 1:]),
        (Forecaster("linear"), data[:, :50], data[:, 50:]),
        (Forecaster("linear", exogenous=[0]), data[:, :50], data[:, 50:]),
    ]:
        case = plot.TrajectoryDisplay.from_estimator(model.fit(X, y), X, y).cases[0]
        lower, upper = case.interval
        assert np.all((lower < case.y_pred) & (case.y_pred < upper))
        assert case.y_pred == pytest.approx(case.y_true, abs=0.3)


def test_a_field_error_is_relative_to_the_spatial_rms():
    true = waves(1, 30)[0]
    display = plot.FieldDisplay.from_predictions(true, true + 0.5)
    error = display.axes_[0, 2].collections[0].get_array()
    assert np.asarray(error[1]) == pytest.approx(0.5 / np.sqrt((true**2).mean(axis=1)))


def test_lead_time_errors_of_ragged_forecasts():
    true = [np.zeros(3), np.zeros(2), np.zeros(3)]
    pred = [np.array([1.0, 2, 7]), np.array([2.0, 4]), np.array([3.0, 9, 7])]
    display = plot.LeadTimeDisplay.from_predictions(
        true, pred, reference=np.array([-2, 2]), dt=0.1, name=AWKWARD
    )
    assert (
        pytest.approx(np.array([[0.1, 0.2, 0.3], [1, 2, 3.5]]))
        == display.ax_.lines[0].get_xydata().T
    )
    assert AWKWARD in drawn_text(display)


def test_a_backtest_is_drawn_by_lead_time_and_by_origin():
    record = waves(1, 600)[0]
    model = Forecaster("constant", horizon=8).fit(record)
    median = plot.LeadTimeDisplay.from_estimator(model, record).ax_.lines[0].get_ydata()
    assert median == pytest.approx(2 * np.sin(0.15 * np.arange(1, 9)), rel=0.05)
    assert plot.TrajectoryDisplay.from_estimator(model, record).cases[0].y_true.shape == (8, 2)


def test_rollouts_show_the_peak_frequency_and_lose_the_mass_that_escapes():
    true = waves(20, 400)
    pred = true.copy()
    pred[:5] += 100
    display = plot.RolloutDisplay.from_predictions(true, pred, dt=0.1)

    mass = (display.densities * np.diff(display.edges)).sum(axis=2)
    assert mass == pytest.approx(np.array([[1, 1], [0.75, 0.75]]))
    peak = display.frequencies[display.spectra[0, 0].argmax()]
    assert peak == pytest.approx(3 / (2 * np.pi), abs=0.02)


def test_the_learning_curve_is_the_fit_history():
    X, y = np.split(waves(20, 40), 2, axis=2)
    model = SmoothingRegressor("transformer", max_steps=2, random_state=0).fit(X, y)
    curve = plot.LearningCurveDisplay.from_estimator(model).ax_.lines[1]
    assert list(curve.get_ydata()) == model.architecture_.history_["validation_loss"]
    with pytest.raises(ValueError, match="no learning curve"):
        plot.LearningCurveDisplay.from_estimator(SmoothingRegressor("constant").fit(X, y))


def test_rankings_put_the_best_first():
    grid = {"architecture": ["constant", "linear"]}
    search = GridSearchCV(SmoothingRegressor(), grid, cv=2, refit=False, error_score="raise")
    display = plot.SearchDisplay.from_search(search.fit(*np.split(waves(20, 40), 2, axis=2)))
    assert [label.get_text() for label in display.ax_.get_yticklabels()] == ["linear", "constant"]

    ranking = pd.DataFrame({"sensors": [("z",), ("x", AWKWARD), "yy"], "score": [np.nan, 1, 0.5]})
    picture = drawn_text(plot.SensorRankingDisplay.from_ranking(ranking))
    assert picture.index(f"x, {AWKWARD}<") < picture.index(">yy<") < picture.index(">z<")


def test_wrong_axes_or_channels_are_named():
    true = waves(3, 20)
    with pytest.raises(ValueError, match="2 × 2 panels here, and ax holds 1"):
        plot.TrajectoryDisplay.from_predictions(true, true, ax=plt.gca())
    with pytest.raises(ValueError, match=r"no channels \['q'\]"):
        plot.TrajectoryDisplay.from_predictions(true, true, channels=["q"])
