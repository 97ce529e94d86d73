"""Triton kernels. Every module here but `segments` needs Triton to be imported.

They hold no edges × width tensor and use no atomics. Without a GPU, the tests compare them with the
reference in Triton's interpreter (`TRITON_INTERPRET=1`), and compile them for sm_80 and sm_90. With
NumPy 2.4 the interpreter works in Triton 3.7 and 3.9, but not in 3.5.

On a GPU a step keeps all its shapes fixed, so that it never waits for a value. The tests hold each
model to that on torch's `meta` device. The exceptions are SIURec's window and `hide_batch`, the
DPP's `EXP` negatives, and once an epoch SGL's graphs and `draw_users`.
"""
