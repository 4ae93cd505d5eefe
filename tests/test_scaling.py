"""Real worker processes, on the loopback interface only."""

import json
import os
import subprocess
import sys

import joblib
import numpy as np
import pytest
import torch
from click.testing import CliRunner
from distributed import Client, LocalCluster
from sklearn.model_selection import GridSearchCV, cross_val_score
from threadpoolctl import threadpool_info

import nosmooth
from benchmarks.__main__ import main
from nosmooth import SmoothingRegressor
from nosmooth.datasets import make_experiment, make_smoothing

THREAD_LIMITS = ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"]
SMALL = {"architecture": "transformer", "architecture__width": 16, "architecture__depth": 1}
SMALL |= {"max_steps": 30, "learning_rate": 0.01, "random_state": 0}
DEFAULT = {"max_steps": 80, "device": "cpu", "random_state": 0}

PLUGIN = """
from nosmooth.architectures import Linear
from nosmooth.systems import System

class Halved(Linear):
    def predict(self, x):
        return 0.5 * super().predict(x)

class Oscillator(System):
    dimension, dt, burn_in = 2, 0.1, 0.0

    def equations(self, state):
        return state[1], -state[0]
"""
ENTRY_POINTS = """
[nosmooth.architectures]
halved = cluster_plugin:Halved
[nosmooth.systems]
oscillator = cluster_plugin:Oscillator
"""
REPLICA = f"""
import os
import numpy as np, torch
from nosmooth import SmoothingRegressor

model = SmoothingRegressor(device="cpu").set_params(**{SMALL}).fit(*np.load("data.npz").values())
model.save(os.environ["RANK"])
default = SmoothingRegressor(**{DEFAULT}).fit(*np.load("data.npz").values())
default.save("default" + os.environ["RANK"])
assert (torch.distributed.get_world_size(), torch.get_num_threads()) == (2, 1)
"""


@pytest.fixture(scope="module")
def data():
    return make_experiment("lorenz63-smoothing", 30, n_samples=40, random_state=0)


@pytest.fixture(scope="module", autouse=True)
def _no_inherited_thread_limit():
    with pytest.MonkeyPatch.context() as patch:
        for name in THREAD_LIMITS:
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Two worker processes, with a plugin package that they too must find by its entry points."""
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "cluster_plugin.py").write_text(PLUGIN)
    (metadata := folder / "cluster_plugin-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: cluster-plugin\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        cluster = LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=folder,
        )
        with cluster, Client(cluster) as client:
            yield client


def where_it_ran():
    """Return scorers that are pickled by value, since workers cannot import this file."""
    return {
        "r2": lambda model, X, y: model.score(X, y),
        "process": lambda *_: os.getpid(),
        "threads": lambda *_: torch.get_num_threads(),
    }


def test_a_search_on_a_dask_cluster_is_the_local_one(client, data):
    grid = [{"architecture": ["linear", "halved"]}, {k: [v] for k, v in SMALL.items()}]
    model = SmoothingRegressor(device="cpu", random_state=0)
    search = GridSearchCV(
        model, grid, cv=2, scoring=where_it_ran(), refit=False, error_score="raise"
    )
    local = search.fit(*data).cv_results_
    with joblib.parallel_config("dask"):
        remote = search.set_params(n_jobs=-1).fit(*data).cv_results_
    np.testing.assert_allclose(remote["mean_test_r2"], local["mean_test_r2"], atol=1e-2)
    assert remote["mean_test_r2"][1] < remote["mean_test_r2"][0] - 0.05  # the plugin's own code ran
    assert set(remote["split0_test_process"]) <= set(client.run(os.getpid).values())
    assert (remote["mean_test_threads"] == 1).all()


def test_a_simulation_on_a_dask_cluster_is_the_local_one(client, tmp_path):
    request = {"observed": [0], "n_trajectories": 200, "n_samples": 20, "random_state": 0}
    before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
    with joblib.parallel_config("dask"):
        remote = make_smoothing("oscillator", **request, n_jobs=-1, path=tmp_path)
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before
    np.testing.assert_array_equal(remote, make_smoothing("oscillator", **request))


def test_a_benchmark_on_a_dask_cluster_stores_the_local_results(client, tmp_path):
    def errors(folder, *options):
        command = ["experiment", "lorenz63-smoothing", "--quick", "--no-checks", *options]
        places = dict.fromkeys(["NOSMOOTH_RESULTS", "NOSMOOTH_CACHE"], str(folder))
        result = CliRunner(env=places).invoke(main, [*command, "-a", "constant", "-s0", "-s1"])
        assert result.exit_code == 0, result.exception
        records = map(json.loads, (folder / "experiment.jsonl").read_text().splitlines())
        return {record["key"]["seed"]: record["values"]["mean"] for record in records}

    before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
    remote = errors(tmp_path / "remote", "--dask", client.scheduler.address)
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) >= before + 2
    assert remote == errors(tmp_path / "local")
    assert remote.keys() == {0, 1}


def test_joblibs_workers_share_the_cores(data):
    def threads(*_):  # torch follows the same variables, and is slow to import
        return max(pool["num_threads"] for pool in threadpool_info())

    model = SmoothingRegressor("constant")
    each = cross_val_score(model, *data, cv=2, n_jobs=2, scoring=threads, error_score="raise")
    assert each.sum() <= max(2, joblib.cpu_count())


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_under_torchrun_make_the_fit_that_one_makes(data, tmp_path):
    np.savez(tmp_path / "data.npz", *data)
    (tmp_path / "fit.py").write_text(REPLICA)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    finished = subprocess.run(
        [*torchrun, *loopback, "--rdzv-conf=is_host=1", "fit.py"],
        cwd=tmp_path,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert finished.returncode == 0, finished.stderr

    first, second = (nosmooth.load(tmp_path / rank) for rank in "01")
    np.testing.assert_array_equal(first.predict(data[0]), second.predict(data[0]))
    alone = SmoothingRegressor(device="cpu").set_params(**SMALL).fit(*data)
    assert first.validation_error_ == pytest.approx(alone.validation_error_, rel=0.01)
    assert first.score(*data) > 0.2

    first, second = (nosmooth.load(tmp_path / f"default{rank}") for rank in "01")
    np.testing.assert_array_equal(first.predict(data[0]), second.predict(data[0]))
    alone = SmoothingRegressor(**DEFAULT).fit(*data)
    assert first.architecture_.linear_ is None
    assert first.validation_error_ == pytest.approx(alone.validation_error_, rel=0.3)
