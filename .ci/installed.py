"""Search over the architectures named as arguments, or all, in an installed nosmooth."""

import sys
from pathlib import Path

import numpy as np
from sklearn.model_selection import GridSearchCV

import nosmooth
from nosmooth import registry
from nosmooth.datasets import make_experiment
from nosmooth.systems import simulate

assert Path(nosmooth.__file__).is_relative_to(sys.prefix), f"{nosmooth.__file__} is not installed"
assert {"patch-attention", "fno", "reservoir", "mlp"} <= set(registry.architectures.names())
for system in ("van-der-pol", "nikolaevskiy", "dysts:Rossler"):
    assert np.isfinite(simulate(system, 2, 10, random_state=0)).all(), system

X, y = make_experiment("lorenz63-smoothing", n_trajectories=20, random_state=0)
names = sys.argv[1:] or registry.architectures.names()
smoother = nosmooth.SmoothingRegressor(max_steps=20, random_state=0)
search = GridSearchCV(smoother, {"architecture": names}, cv=2, n_jobs=2, error_score="raise")
scores = search.fit(X, y).cv_results_["mean_test_score"]
for name, score in zip(names, scores, strict=True):
    print(f"{name:16} R² {score:7.3f}")
assert np.isfinite(scores).all()
assert search.best_score_ > 0.3

search.best_estimator_.save("model.safetensors")
loaded = nosmooth.load("model.safetensors")
np.testing.assert_array_equal(loaded.predict(X), search.predict(X))
