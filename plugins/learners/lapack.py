"""SciPy's BLAS and LAPACK, callable from kernels.

Numba cannot cache code that holds a function's address, so the routines are linked by name.
Fortran reads our rows as its columns: what is upper triangular here is lower triangular there.
"""

from typing import Any

import llvmlite.binding
import numpy as np
from numba import types
from numba.extending import get_cython_function_address

from auditkit.sdk import Floats, kernel


def _link(library: str, name: str, pointers: int) -> Any:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    llvmlite.binding.add_symbol(f"auditkit_{name}", address)
    return types.ExternalFunction(f"auditkit_{name}", types.void(*[types.uintp] * pointers))


_potrf = _link("lapack", "dpotrf", 5)
_syrk = _link("blas", "dsyrk", 10)
_trsm = _link("blas", "dtrsm", 11)
_trsv = _link("blas", "dtrsv", 8)

# Fortran takes every argument by address.
_L, _N, _R, _T = (np.frombuffer(letter, np.uint8) for letter in (b"L", b"N", b"R", b"T"))
_ONE, _MINUS_ONE, _UNIT_STRIDE = np.ones(1), -np.ones(1), np.ones(1, np.int32)


@kernel
def extend_cholesky(upper: Floats, done: int, size: int) -> bool:
    """Factor columns `done` to `size` in place, given the factor of the columns before them.

    False if the matrix is not positive definite.
    """
    numbers = np.empty(4, np.int32)
    numbers[0], numbers[1], numbers[2] = done, size - done, upper.shape[1]
    old, new, stride = numbers.ctypes.data, numbers[1:].ctypes.data, numbers[2:].ctypes.data
    start, border = upper.ctypes.data, upper[0, done:].ctypes.data
    corner = upper[done, done:].ctypes.data
    lower, plain, one = _L.ctypes.data, _N.ctypes.data, _ONE.ctypes.data
    if done:
        right, transposed = _R.ctypes.data, _T.ctypes.data
        _trsm(right, lower, transposed, plain, new, old, one, start, stride, border, stride)
        _syrk(lower, plain, new, old, _MINUS_ONE.ctypes.data, border, stride, one, corner, stride)
    _potrf(lower, new, corner, stride, numbers[3:].ctypes.data)
    return numbers[3] == 0


@kernel
def solve_cholesky(upper: Floats, size: int, vector: Floats) -> int:
    """Overwrite the first `size` entries of `vector` with the solution; returns `size`."""
    numbers = np.empty(2, np.int32)
    numbers[0], numbers[1] = size, upper.shape[1]
    count, stride, step = numbers.ctypes.data, numbers[1:].ctypes.data, _UNIT_STRIDE.ctypes.data
    lower, plain, matrix = _L.ctypes.data, _N.ctypes.data, upper.ctypes.data
    _trsv(lower, plain, plain, count, matrix, stride, vector.ctypes.data, step)
    _trsv(lower, _T.ctypes.data, plain, count, matrix, stride, vector.ctypes.data, step)
    # Numba frees an array after its last use by name, so `numbers` must be read after the calls.
    return numbers[0]


@kernel
def solve_shifted(gram: Floats, shifts: Floats, vectors: Floats) -> bool:
    """Overwrite each row k of `vectors` with its solution under `gram + diag(shifts[k])`."""
    size = len(gram)
    upper = np.empty((size, size))
    for k in range(len(shifts)):
        for i in range(size):
            source, row = gram[i, i:], upper[i, i:]
            for j in range(len(row)):
                row[j] = source[j]
            row[0] += shifts[k, i]
        if not extend_cholesky(upper, np.intp(0), size):  # type: ignore[arg-type]
            return False
        solve_cholesky(upper, size, vectors[k])
    return True
