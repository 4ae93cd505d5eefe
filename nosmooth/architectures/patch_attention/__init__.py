"""The default architecture: attention over whitened patches of time."""

from nosmooth.architectures.patch_attention.architecture import PatchAttention

__all__ = ["PatchAttention"]
