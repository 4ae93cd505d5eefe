"""Read and write CSV, TSV, Parquet, NetCDF and NumPy files."""

from nosmooth.data.files.atomic import check_writable, replacing
from nosmooth.data.files.formats import format_of
from nosmooth.data.files.reading import read
from nosmooth.data.files.tables import Data
from nosmooth.data.files.writing import write

__all__ = ["Data", "check_writable", "format_of", "read", "replacing", "write"]
