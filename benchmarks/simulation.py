"""Time simulation against batched torchdiffeq dopri5, at equal accuracy.

    python benchmarks/simulation.py [--trajectories 512] [--jobs 2]

Both integrate one window of each smoothing experiment in float64, from the same states on the
attractor. The error is the median relative L2 distance from scipy's DOP853 at a tolerance of
1e-13. dopri5 gets the loosest tolerance, in steps of √10, at which it is within twice our error.
"""

import argparse
import time
from bisect import bisect
from collections.abc import Callable

import numpy as np
import torch
from scipy.integrate import solve_ivp
from torchdiffeq import odeint

from nosmooth.datasets import EXPERIMENTS
from nosmooth.systems import simulate

N_CHECKED = 8
K = torch.arange(65, dtype=torch.float64) / 16
LINEAR, ADVECTION = K**2 - K**4, -0.5j * K * (K < 4)


def lorenz63(t: torch.Tensor, u: torch.Tensor) -> torch.Tensor:
    x, y, z = u.unbind(-1)
    return torch.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], -1)


def lorenz96(t: torch.Tensor, u: torch.Tensor) -> torch.Tensor:
    return (u.roll(-1, -1) - u.roll(2, -1)) * u.roll(1, -1) - u + 8


def kuramoto_sivashinsky(t: torch.Tensor, u: torch.Tensor) -> torch.Tensor:
    return torch.fft.irfft(LINEAR * torch.fft.rfft(u) + ADVECTION * torch.fft.rfft(u * u))


# The peer gets equations written for torch, as its users would write them.
FIELDS = {"lorenz63": lorenz63, "lorenz96": lorenz96, "ks": kuramoto_sivashinsky}


def timed(work: Callable[[], np.ndarray], clock: Callable[[], float]) -> tuple[np.ndarray, float]:
    start = clock()
    result = work()
    return result, clock() - start


def compare(name: str, n_trajectories: int, n_jobs: int, share: float) -> str:
    clock = time.process_time if n_jobs == 1 else time.perf_counter
    experiment, field = EXPERIMENTS[f"{name}-smoothing"], FIELDS[name]
    system, n_samples = experiment.system, round(share * experiment.n_samples)
    times = experiment.dt * np.arange(n_samples)
    simulate(system, 2, 2, burn_in=0, random_state=0)  # compiles
    starts, burn_in = timed(
        lambda: simulate(system, n_trajectories, 1, random_state=0, n_jobs=n_jobs)[:, 0], clock
    )
    checked = starts[:N_CHECKED]
    exact = solve_ivp(
        lambda t, u: field(t, torch.from_numpy(u.reshape(checked.shape))).numpy().ravel(),
        times[[0, -1]], checked.ravel(), "DOP853", times, rtol=1e-13, atol=1e-13,
    ).y.reshape(*checked.shape, n_samples).swapaxes(1, 2)  # fmt: skip

    def error(paths: np.ndarray) -> float:
        distances = np.linalg.norm(paths[:N_CHECKED] - exact, axis=(1, 2))
        return np.median(distances / np.linalg.norm(exact, axis=(1, 2)))

    def dopri5(states: np.ndarray, tolerance: float) -> np.ndarray:
        options = {"method": "dopri5", "rtol": tolerance, "atol": tolerance}
        return (
            odeint(field, torch.tensor(states), torch.tensor(times), **options)
            .transpose(0, 1)
            .numpy()
        )

    paths, ours = timed(
        lambda: simulate(system, n_samples=n_samples, initial_states=starts, n_jobs=n_jobs), clock
    )
    tolerances = np.logspace(-6, -13, 15)
    first = bisect(tolerances, False, key=lambda t: error(dopri5(checked, t)) <= 2 * error(paths))
    tolerance = tolerances[min(first, len(tolerances) - 1)]
    peer_paths, peer = timed(lambda: dopri5(starts, tolerance), clock)
    return (
        f"| {name} | {burn_in:.2f} | {ours:.3f} | {error(paths):.0e} | {peer:.2f} "
        f"| {error(peer_paths):.0e} | {tolerance:.0e} | {peer / ours:.0f}× |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", default=list(FIELDS), help=", ".join(FIELDS))
    parser.add_argument("--trajectories", type=int, default=512)
    parser.add_argument("--jobs", type=int, default=2, help="cores for each side")
    parser.add_argument("--share", type=float, default=1, help="of a window, for a rehearsal")
    options = parser.parse_args()
    torch.set_num_threads(options.jobs)
    print("| system | burn-in, s | window, s | error | dopri5, s | error | tolerance | ratio |")
    print("|---" * 8 + "|")
    for name in options.systems:
        print(compare(name, options.trajectories, options.jobs, options.share), flush=True)


if __name__ == "__main__":
    main()
