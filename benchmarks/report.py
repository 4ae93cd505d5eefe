"""Generate the documentation's tables and figures from the stored results."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import breadth, curves, measured, peers, robustness
from benchmarks.experiments import DEFAULT
from benchmarks.markdown import budget_of, number, table
from benchmarks.simulated import TEST_TRAJECTORIES, UNOBSERVABLE
from benchmarks.store import Store, Values
from nosmooth.datasets import EXPERIMENTS

TARGETS = {
    "lorenz63-smoothing": 0.0015,
    "lorenz96-smoothing": 0.0235,
    "ks-smoothing": 0.0005,
    "lorenz63-forecasting": 0.0026,
    "lorenz96-forecasting": 0.0165,
    "ks-forecasting": 0.0086,
    "pendulum-smoothing": 0.02,
    "pendulum-forecasting": 0.11,
    "laser-forecasting": 0.2,
}
SILVERBOX_TARGET = "0.5 mV"
PROTOCOL = {"noise": 0, "missing": 0, "parameters": None, "test": TEST_TRAJECTORIES}
PROTOCOL_BUDGET = 600

Row = Values  # a record's key, values and provenance in one dictionary


def write_report(folder: Path) -> None:
    """Write one Markdown fragment for each table into `folder`, and the figures beside them."""
    fits, others, checks = load("experiment"), load("peers"), load("checks")
    clean, clean_peers = where(fits, **PROTOCOL), where(others, **PROTOCOL)
    ours = where(clean, architecture=DEFAULT)
    headline = {name: _headline(where(ours, experiment=name)) for name in EXPERIMENTS}
    current = {fit["fit"] for fit in fits}
    checks = [check for check in checks if check["fit"] in current]
    everything = [*fits, *others, *checks, *load("measured"), *load("breadth")]
    folder.mkdir(parents=True, exist_ok=True)
    fragments = {
        "experiments": _experiments(headline, clean_peers),
        "peers": _peers(clean, clean_peers),
        "composition": _composition(headline, checks),
        "variants": _variants(fits),
        "robustness": _robustness(fits, checks),
        "measured": _measured(load("measured")),
        "breadth": _breadth(load("breadth")),
        "runs": _runs(fits),
        "machines": _machines(everything),
        "time": curves.error_against_time(clean + clean_peers, folder),
        "size": curves.error_against_size(ours, folder),
    }
    for name, fragment in fragments.items():
        (folder / f"{name}.md").write_text(fragment, "utf-8")


def load(name: str) -> list[Row]:
    """Return a store's records, oldest first."""
    rows = [r["provenance"] | r["values"] | r["key"] for r in Store(name).records()]
    return sorted(rows, key=lambda row: row["date"])


def where(rows: Iterable[Row], **wanted: Any) -> list[Row]:
    return [row for row in rows if all(row.get(name) == value for name, value in wanted.items())]


def _fullest(rows: list[Row], size: Callable[[Row], Any] = lambda row: 0) -> list[Row]:
    """Return the runs with the largest budget, then `size`. The error plays no part in this."""

    def effort(row: Row) -> Any:
        return row["budget"] or 0, row["cores"], size(row)

    return [row for row in rows if effort(row) == max(map(effort, rows))]


def _headline(fits: list[Row]) -> list[Row]:
    allowed = [fit for fit in fits if (fit["budget"] or 0) <= PROTOCOL_BUDGET]
    return _fullest(allowed, lambda fit: fit["trajectories"])


def _budget(rows: list[Row]) -> str | None:
    return budget_of(rows[0]["budget"], [row["cores"] for row in rows]) if rows else None


def _mean(rows: list[Row], name: str) -> float | None:
    return float(np.mean([row[name] for row in rows])) if rows else None


def _seeds(rows: list[Row], name: str) -> str | None:
    """Return the mean over seeds, then each seed's value."""
    each = f" ({', '.join(number(row[name]) for row in rows)})" * (len(rows) > 1)
    return number(_mean(rows, name)) + each if rows else None


def _best(groups: dict[str, list[Row]], name: str) -> str | None:
    errors = {peer: _mean(rows, name) or np.inf for peer, rows in groups.items() if rows}
    best = min(errors, key=errors.__getitem__, default=None)
    return best and f"{number(errors[best])} ({best}; {_budget(groups[best])})"


def _peer_groups(rows: list[Row], experiment: str) -> dict[str, list[Row]]:
    return {p: _fullest(where(rows, experiment=experiment, architecture=p)) for p in peers.PEERS}


def _experiments(headline: dict[str, list[Row]], others: list[Row]) -> str:
    rows = []
    for name, fits in headline.items():
        error, groups = _mean(fits, "mean"), _peer_groups(others, name)
        row = [name, EXPERIMENTS[name].paper_error, _best(groups, "mean"), TARGETS[name]]
        if error is not None:
            beaten_by = [p for p, runs in groups.items() if runs and _mean(runs, "mean") < error]
            verdict = "met" if error <= TARGETS[name] else "missed"
            verdict += f"; behind {', '.join(beaten_by)}" * bool(beaten_by)
            row += [f"**{_seeds(fits, 'mean')}**", verdict, _budget(fits), fits[0]["trajectories"]]
        rows.append(row)
    header = ["experiment", "paper", "best peer", "target", "nosmooth", "target is", "budget"]
    return table([*header, "trajectories"], rows)


def _peers(fits: list[Row], others: list[Row]) -> str:
    rows = []
    for name in EXPERIMENTS:
        groups = _peer_groups(others, name)
        cells = [f"{_seeds(g, 'mean')} ({_budget(g)})" if g else None for g in groups.values()]
        ours = where(fits, experiment=name, architecture=DEFAULT)
        sooner = None
        if groups["fno"] and ours:
            error, seconds = (_mean(groups["fno"], value) for value in ("mean", "fit_seconds"))
            alike = where(ours, cores=groups["fno"][0]["cores"])
            first = min((fit["fit_seconds"] for fit in alike if fit["mean"] <= error), default=0)
            sooner = (
                f"{number(first)} s against {number(seconds)} s" if first else "not in a stored run"
            )
        rows.append([name, *cells, sooner])
    return table(["experiment", *peers.PEERS, "nosmooth reaches fno's error"], rows)


def _composition(headline: dict[str, list[Row]], checks: list[Row]) -> str:
    names = ["wasserstein", "wasserstein_by_channel", "kl", "hellinger", "delay"]
    rows: list[list[Any]] = []
    for name, fits in headline.items():
        found = [c for fit in fits for c in where(checks, fit=fit["fit"], check="composition")]
        if not found and EXPERIMENTS[name].task == "forecasting":
            rows.append([name])
        for check in found:
            label = f"**{name}** ({_budget([check])}; seed {check['seed']})"
            lyapunov = check["valid_lyapunov_times"]
            valid = f"{number(lyapunov)} Lyapunov times" if lyapunov else check["valid_time"]
            bounded = f"{check['bounded']} of {check['rollouts']}"
            rows.append([label, check["horizons"], bounded, *(check[n] for n in names), valid])
        for check in found[:1]:
            bounded = f"{check['floor']['bounded']} of {check['rollouts']}"
            rows.append(["– truth", "", bounded, *(check["floor"][n] for n in names), ""])
            rows.append(["– surrogate", "", "", *(check["surrogate"][n] for n in names), ""])
    header = ["rollouts", "horizons", "deviation kept", "Wasserstein", "by channel", "KL"]
    return table([*header, "Hellinger", "delay", "median valid time"], rows)


def _variants(fits: list[Row]) -> str:
    variants = {
        "Lorenz-63 smoothing, σ = 0.1 on x": ({"noise": 0.1}, "≤ 0.0065"),
        "Lorenz-63 smoothing, σ = 1 on x": ({"noise": 1}, "≤ 0.037"),
        "Lorenz-63, z → x and y": ({"experiment": UNOBSERVABLE}, "near 1"),
        "Lorenz-63 smoothing, no `max_time`": ({"budget": None}, "≤ 0.0124"),
        "Lorenz-63 forecasting, no `max_time`": (
            {"experiment": "lorenz63-forecasting", "budget": None},
            "≤ 0.05",
        ),
        "Lorenz-63 smoothing, `variational`": ({"architecture": "variational"}, "≤ 0.0002"),
        "Lorenz-96 smoothing, `variational`": (
            {"experiment": "lorenz96-smoothing", "architecture": "variational"},
            "≤ 0.0002",
        ),
    }
    rows, usual = [], {"experiment": "lorenz63-smoothing", "architecture": DEFAULT} | PROTOCOL
    for label, (changes, target) in variants.items():
        found = _headline(where(fits, **usual | changes))
        rows.append([label, target, _seeds(found, "mean"), _budget(found)])
        rows[-1].append(_mean(found, "fit_seconds"))
    return table(["variant", "expected", "error", "budget", "fit (s)"], rows)


def _robustness(fits: list[Row], checks: list[Row]) -> str:
    rows = []
    for label, wanted, value, target in robustness.FIGURES:
        pool = checks + load("small-data") if "check" in wanted else fits
        candidates = where(pool, **{"architecture": DEFAULT} | wanted)
        found = _fullest(
            [row for row in candidates if not (row.get("noise") or row.get("parameters"))]
        )
        rows.append([label, target, found[-1][value] if found else None, _budget(found)])
    return table(["figure", "target", "measured", "budget"], rows)


def _measured(results: list[Row]) -> str:
    rows = []
    for task in measured.TASKS:
        ours = _fullest(where(results, task=task, model=DEFAULT))
        groups = {p: _fullest(where(results, task=task, model=p)) for p in measured.PEERS}
        peer = _best(groups, "error") if task in measured.recordings.TASKS else "–"
        target = SILVERBOX_TARGET if task == "silverbox-smoothing" else TARGETS.get(task, "–")
        error = _seeds(ours, "error")
        if ours and task.startswith("silverbox"):
            error = f"{error}, or {number(1000 * _mean(ours, 'rmse'))} mV"
        if ours and task == measured.EXOGENOUS:
            error = f"{error}; free run {number(1000 * _mean(ours, 'free_run_rmse'))} mV"
        coverage = f"{_mean(ours, 'coverage'):.1%}" if ours else None
        rows.append([task, peer, target, error, coverage, _budget(ours)])
    return table(["task", "best peer", "target", "nosmooth", "90% interval covers", "budget"], rows)


def _breadth(results: list[Row]) -> str:
    cases = defaultdict(dict)
    for row in _fullest(results):
        cases[row["system"], row["task"], row["seed"]][row["architecture"]] = row
    rows, wins, diverged = [], [], 0
    for (system, task, _), runs in sorted(cases.items()):
        errors = {name: run["error"] for name, run in runs.items()}
        best = min(errors, key=errors.__getitem__)
        cells = {n: number(e) + " (diverged)" * runs[n]["diverged"] for n, e in errors.items()}
        cells[best] = f"**{cells[best]}**"
        observable = errors[best] < breadth.OBSERVABLE
        if DEFAULT in runs and len(runs) > 1:
            wins += [best == DEFAULT] * observable
            diverged += runs[DEFAULT]["diverged"]
        row = [system, task, "yes" if observable else "no"]
        rows.append(row + [cells.get(name) for name in breadth.ARCHITECTURES])
    summary = (
        f"The default has the least error in {sum(wins)} of {len(wins)} observable cases, and "
        f"diverges in {diverged} of all {len(rows)}. Budget of each fit: "
        f"{_budget(_fullest(results))}.\n\n"
    )
    return summary * bool(rows) + table(
        ["system", "task", "observable", *breadth.ARCHITECTURES], rows
    )


def _runs(fits: list[Row]) -> str:
    def changes(fit: Row) -> str:
        return ", ".join(f"{name} {fit[name]}" for name in PROTOCOL if fit[name] != PROTOCOL[name])

    values = [
        "trajectories",
        "seed",
        "mean",
        "median",
        "std",
        "min",
        "max",
        "fit_seconds",
        "commit",
    ]
    rows = [
        [
            fit["experiment"],
            fit["architecture"],
            changes(fit),
            _budget([fit]),
            *map(fit.get, values),
        ]
        for fit in sorted(
            fits, key=lambda f: (f["experiment"], f["architecture"], f["fit_seconds"])
        )
    ]
    header = ["experiment", "architecture", "changes", "budget", *values[:-2], "fit (s)", "commit"]
    return table(header, rows)


def _machines(results: list[Row]) -> str:
    commits = defaultdict(dict)
    for row in results:
        versions = ", ".join(f"{name} {version}" for name, version in row["versions"].items())
        commits[f"{row['machine']}, {row['system']}", versions][row["commit"]] = None
    rows = [[*machine, ", ".join(seen)] for machine, seen in commits.items()]
    return table(["machine", "versions", "commits"], rows)
