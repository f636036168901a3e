"""How kernels are compiled. They take only arrays and numbers, so one compilation serves every model."""

import numba

kernel = numba.njit(cache=True, error_model="numpy", no_cfunc_wrapper=True)

# For callees of kernels. Inlined by LLVM, so that a constant argument unrolls the loops that it bounds.
inlined = numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
