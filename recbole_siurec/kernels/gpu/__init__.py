"""Triton kernels. Every module here but `segments` needs Triton to be imported."""
