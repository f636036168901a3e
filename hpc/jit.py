"""How kernels are compiled. They take only arrays and numbers, so one compilation serves every model."""

import numba

kernel = numba.njit(cache=True, error_model="numpy", no_cfunc_wrapper=True)

# For callees of kernels. LLVM inlines them, so that a constant argument unrolls the loops that it bounds.
# They cannot allocate, and in return count no references, which would cost two atomic operations a call.
inlined = numba.njit(
    error_model="numpy", forceinline=True, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True
)
