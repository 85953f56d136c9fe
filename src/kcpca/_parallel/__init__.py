"""OpenMP, Python's threads and those of BLAS. It imports nothing, to keep cython_api light."""
