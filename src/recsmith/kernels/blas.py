"""SciPy's BLAS and LAPACK on blocks of a larger matrix, in place and without the GIL.

SciPy's Python wrappers copy any block that is not contiguous; its Cython entry points do not.
Arguments are passed as Fortran sees them: a row-major block is its own transpose there, so its
lower triangle is "U". A matrix argument stands for its pointer and its leading dimension.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import get_cython_function_address

from recsmith.arrays import Array


def blas(name: str, *arguments: str | int | float | Array) -> None:
    _call("blas", name, arguments)


def lapack(name: str, *arguments: str | int | float | Array) -> int:
    """Returns LAPACK's `info`, which is 0 on success."""
    info = ctypes.c_int()
    _call("lapack", name, arguments, ctypes.byref(info))
    return info.value


def _call(
    library: str, name: str, arguments: tuple[str | int | float | Array, ...], *more: object
) -> None:
    single = next(a for a in arguments if isinstance(a, np.ndarray)).dtype == np.float32
    real = ctypes.c_float if single else ctypes.c_double
    pointers: list[object] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            leading = max(argument.strides[0] // argument.itemsize, argument.shape[1], 1)
            pointers += [argument.ctypes.data, ctypes.byref(ctypes.c_int(leading))]
        elif isinstance(argument, str):
            pointers.append(argument.encode())
        else:
            scalar = real(argument) if isinstance(argument, float) else ctypes.c_int(argument)
            pointers.append(ctypes.byref(scalar))
    pointers += more
    _routine(library, ("s" if single else "d") + name, len(pointers))(*pointers)


@cache
def _routine(library: str, name: str, arity: int) -> Callable[..., None]:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arity)(address)
