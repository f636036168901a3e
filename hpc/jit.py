"""How kernels are compiled. They take only arrays and numbers, so one compilation serves every model."""

from collections.abc import Callable
from typing import Any

import numba

# Division follows IEEE rules, and the entry point for C callers, which only lengthens compiling, is left out.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, and cache it on disk."""
    return numba.njit(cache=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """For callees of kernels. LLVM inlines them, so that a constant argument unrolls the loops that it bounds.

    They cannot allocate, and in return count no references, which would cost two atomic operations a call.
    """
    options: dict[str, Any] = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True}
    return numba.njit(**_OPTIONS, **options)(function)
