"""Multi-threaded Numba kernels with hand-written backward passes."""
