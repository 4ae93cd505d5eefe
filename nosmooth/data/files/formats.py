"""The kinds of file, by the ending of their names."""

from os import PathLike
from pathlib import Path

FORMATS = {
    ".csv": "text",
    ".tsv": "text",
    ".txt": "text",
    ".dat": "text",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".nc": "netcdf",
    ".nc4": "netcdf",
    ".npy": "npy",
    ".npz": "npz",
}


def format_of(path: str | PathLike[str]) -> str:
    """Return "text", "parquet", "netcdf", "npy" or "npz"."""
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise ValueError(
            f"The name of {path} does not say its format. Use one of {', '.join(FORMATS)}; "
            "export a spreadsheet as CSV."
        )
    return FORMATS[suffix]
