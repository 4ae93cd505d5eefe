"""Replace a file in one step, or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise now the `OSError` with which `replacing` would refuse `path` after a long fit."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: make the folder {target.parent} first.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    if not all(os.access(place, os.W_OK) for place in (target, target.parent) if place.exists()):
        raise PermissionError(f"Cannot write {path}: it is read-only. Choose another place.")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, whose file becomes `path` if the block ends without an error.

    A symbolic link is followed, and an existing file keeps its permissions.
    """
    check_writable(path)
    target = Path(path).resolve()
    with TemporaryDirectory(prefix=".nosmooth-", dir=target.parent) as folder:
        draft = Path(folder, Path(path).name)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
