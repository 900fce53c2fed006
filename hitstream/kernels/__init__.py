"""All that touches numba's internals or LLVM. docs/kernels.md says which decorator to use."""
