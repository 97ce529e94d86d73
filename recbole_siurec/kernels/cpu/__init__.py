"""Multi-threaded Numba kernels with hand-written backward passes.

`jit`, `thread_pool` and `vectors` are the tools that the kernels are written with. `backend` puts
the kernels behind the common interface. The kernels check no bounds and allocate nothing.

They run on as many threads as torch. The code for Arm has been compiled and inspected, but not
timed.
"""
