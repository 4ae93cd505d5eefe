"""The results of every benchmark: one file of JSON lines for each, written as it goes.

    store = Store("speed")
    values = store.run({"work": "predict", "size": 100}, lambda: {"seconds": measure()})

`run` measures only what has no stored result, so a killed benchmark resumes. Set
``NOSMOOTH_RESULTS`` to another folder to keep a rehearsal out of the published results, and
``NOSMOOTH_AGAIN=1`` to measure afresh: the newest result for a key is the one that counts.
"""

import json
import os
import platform
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib

ROOT = Path(__file__).parent.parent
PACKAGES = {
    *("nosmooth", "numpy", "scipy", "scikit-learn", "torch", "skorch", "numba"),
    *("neuraloperator", "reservoirpy", "dysts", "torchdiffeq"),
}

Values = dict[str, Any]


def results_folder() -> Path:
    """Return where results are kept."""
    return Path(os.environ.get("NOSMOOTH_RESULTS", ROOT / "benchmarks" / "results"))


def cache_folder() -> Path:
    """Return where simulated data and fitted models are kept; git ignores it."""
    folder = Path(os.environ.get("NOSMOOTH_CACHE", ROOT / ".benchmark_cache"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def measuring_again() -> bool:
    """Return whether stored results and kept models are to be passed over."""
    return os.environ.get("NOSMOOTH_AGAIN") == "1"


class Store:
    """One benchmark's results. A key holds all that defines a run, its budget included."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.path = results_folder() / f"{name}.jsonl"

    def records(self) -> list[Values]:
        """Return the newest record for each key: its `key`, `values` and `provenance`."""
        newest = {}
        for line in self.path.read_text("utf-8").splitlines() if self.path.exists() else []:
            with suppress(json.JSONDecodeError):  # a line cut short by a kill is measured again
                record = json.loads(line)
                newest[_encode(record["key"])] = record
        return list(newest.values())

    def run(self, key: Values, measure: Callable[[], Values]) -> Values:
        """Return the values stored for `key`, first measuring and storing them if need be."""
        label = " ".join([self.name, *(f"{k}={v}" for k, v in key.items() if v is not None)])
        for record in [] if measuring_again() else self.records():
            if _encode(record["key"]) == _encode(key):
                print(f"{label}\n  stored at {record['provenance']['commit']}: {_brief(record)}")
                return record["values"]
        print(label, flush=True)
        _environment()  # notes the commit before the run, during which it may move
        started, cpu_started = time.perf_counter(), time.process_time()
        values = measure()
        record = self.add(
            key,
            values,
            wall_seconds=round(time.perf_counter() - started, 2),
            cpu_seconds=round(time.process_time() - cpu_started, 2),
        )
        print(f"  {_brief(record)}", flush=True)
        return record["values"]

    def add(self, key: Values, values: Values, **provenance: Any) -> Values:
        """Append a result, and return its record."""
        date = datetime.now(UTC).isoformat(timespec="seconds")
        provenance = {**_environment(), "date": date, **provenance}
        line = _encode({"key": key, "values": values, "provenance": provenance})
        self.path.parent.mkdir(parents=True, exist_ok=True)
        torn = self.path.exists() and self.path.read_bytes()[-1:] not in (b"", b"\n")
        with self.path.open("a", encoding="utf-8") as file:
            file.write("\n" * torn + line + "\n")
        return json.loads(line)


@cache
def _environment() -> Values:
    installed = {package.name: package.version for package in metadata.distributions()}
    changed = _git("status", "--porcelain", "--", "nosmooth", "plugins")
    return {
        "machine": _processor(),
        "system": f"{platform.system()} {platform.machine()}",
        "cores": joblib.cpu_count(),  # heeds affinity and container limits
        "threads": os.environ.get("OMP_NUM_THREADS"),
        "versions": {"python": platform.python_version()}
        | {name: installed[name] for name in PACKAGES & installed.keys()},
        "commit": (_git("rev-parse", "--short", "HEAD") or "unknown") + "+changes" * bool(changed),
    }


def _processor() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor()


def _git(*arguments: str) -> str:
    with suppress(OSError):
        command = ["git", "--no-optional-locks", *arguments]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()
    return ""


def _encode(tree: Any) -> str:
    return json.dumps(tree, sort_keys=True, default=lambda array: array.tolist())


def _brief(record: Values) -> str:
    shown = {k: v for k, v in record["values"].items() if not isinstance(v, dict | list)}
    return ", ".join(
        f"{k} {v:.4g}" if isinstance(v, float) else f"{k} {v}" for k, v in shown.items()
    )
