"""Products in bfloat16, on hardware that has it. Weights and their updates stay in float32."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

# On a CPU, code is generated for each new shape of product, which takes as long as the product.
ROWS_MULTIPLE = 64


def fast_precision(like: Tensor) -> torch.dtype:
    """The type in which products of such a tensor are fastest."""
    fast = (
        torch.cuda.is_bf16_supported(False) if like.is_cuda else like.is_cpu and _cpu_has_bfloat16()
    )
    return torch.bfloat16 if fast and like.dtype == torch.float32 else like.dtype


def padded_rows(matrix: Tensor) -> Tensor:
    """With rows of zeros up to one of a few sizes."""
    return functional.pad(matrix, (0, 0) * (matrix.dim() - 1) + (0, -len(matrix) % ROWS_MULTIPLE))


@cache
def _cpu_has_bfloat16() -> bool:
    """Without these instructions PyTorch emulates bfloat16, which is slower than float32."""
    if not hasattr(torch.cpu, "get_capabilities"):  # older releases cannot tell
        return False
    has_products: bool = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    return has_products and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
