"""Write a dataset to disk chunk by chunk, so that an interrupted run can be resumed."""

import json
import os
import shutil
from collections.abc import Callable
from math import prod
from pathlib import Path
from typing import Any

import joblib
from numpy.lib.format import open_memmap

from nosmooth.data import Array
from nosmooth.systems.simulation import Simulation

NAMES = ("X.npy", "y.npy")
PROGRESS = "progress.json"


class Store:
    """A directory of two arrays, which take their final names only once they are complete."""

    def __init__(self, path: Any, shapes: list[tuple[int, int, int]], dtype: Any) -> None:
        self.path, self.shapes, self.dtype = Path(path), shapes, dtype
        self.final = [self.path / name for name in NAMES]
        self.partial = [self.path / f"{name}.partial" for name in NAMES]

    def fill(
        self, simulation: Simulation, make_chunk: Callable[[int], list[Array]], n_jobs: int | None
    ) -> list[Any]:
        """Write the chunks that are missing, and return both arrays as read-only memmaps."""
        if not (self.path / PROGRESS).exists():
            self._check_room()
        # The first chunk stands for the request: it shows any change of equations, observation,
        # noise or seed, also where those are functions that cannot be compared.
        request = joblib.hash([self.shapes, make_chunk(0)])
        done = self._resume(request, simulation.n_chunks)
        for chunk, parts in simulation.map(make_chunk, range(done, simulation.n_chunks), n_jobs):
            for file, part in zip(self.partial, parts, strict=True):
                array = open_memmap(file)  # mapped anew each time, so that its pages are let go
                array[simulation.rows(chunk)] = part
                array.flush()
            self._note(request, chunk + 1)
        for partial, final in zip(self.partial, self.final, strict=True):
            if partial.exists():
                partial.replace(final)
        return [open_memmap(file, "r") for file in self.final]

    def _check_room(self) -> None:
        for file in self.final:
            if file.exists():
                raise FileExistsError(f"{file} exists already. Choose another `path`.")
        self.path.mkdir(parents=True, exist_ok=True)
        needed = sum(map(prod, self.shapes)) * self.dtype.itemsize
        free = shutil.disk_usage(self.path).free
        if needed > free:
            raise OSError(
                f"The dataset needs {needed / 1e9:,.1f} GB, and {self.path} has {free / 1e9:,.1f} "
                "GB free. Ask for fewer trajectories, or choose another `path`."
            )

    def _resume(self, request: str, n_chunks: int) -> int:
        """Return the number of chunks that are on disk, making the files if there are none."""
        if (self.path / PROGRESS).exists():
            progress = json.loads((self.path / PROGRESS).read_text(encoding="utf-8"))
            if progress.get("request") != request:
                raise FileExistsError(
                    f"{self.path} holds data from other settings, or from another kind of machine. "
                    "Repeat the call that made it, or choose another `path`."
                )
            is_complete = progress["chunks"] == n_chunks
            pairs = zip(self.partial, self.final, strict=True)
            is_there = all(a.exists() or (is_complete and b.exists()) for a, b in pairs)
            if is_there and progress["chunks"]:
                return progress["chunks"]
        self._note(request, 0)
        for file, shape in zip(self.partial, self.shapes, strict=True):
            open_memmap(file, "w+", self.dtype, shape)
        return 0

    def _note(self, request: str, chunks: int) -> None:
        draft = self.path / f"{PROGRESS}.{os.getpid()}"
        draft.write_text(json.dumps({"request": request, "chunks": chunks}), encoding="utf-8")
        draft.replace(self.path / PROGRESS)
