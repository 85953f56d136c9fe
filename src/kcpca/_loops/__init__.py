"""The compiled loops over tiles of kernel values. It imports nothing, to keep cython_api light."""
