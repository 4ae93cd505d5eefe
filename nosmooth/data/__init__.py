"""Turn users' containers into the one type that architectures learn from."""

from nosmooth.data.containers import as_arrays
from nosmooth.data.examples import Array, Examples
from nosmooth.data.reports import DataWarning

__all__ = ["Array", "DataWarning", "Examples", "as_arrays"]
