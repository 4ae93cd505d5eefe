"""Turn users' containers into the one type that architectures learn from."""

from nosmooth.data.examples import Array, Examples

__all__ = ["Array", "Examples"]
