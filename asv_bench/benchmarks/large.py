"""Memory maps, streams and Dask."""

import pickle

import numpy as np

from kcpca import KCKPCA

from .common import cluster, peak_bytes, streamed, true_error
from .data import patches, write_patches


class OnDisk:
    params = (["float32", "uint8"],)
    param_names = ("dtype",)
    timeout = 600
    n_rows = 10_000_000

    def setup_cache(self):
        for dtype in self.params[0]:
            write_patches(f"{dtype}.npy", self.n_rows, dtype)

    def setup(self, dtype):
        self.X, self.model = np.load(f"{dtype}.npy", mmap_mode="r"), KCKPCA(10, random_state=0)

    def time_fit(self, _):
        self.model.fit(self.X)

    def track_allocated_bytes(self, _):
        """Not peakmem, which counts the pages of the file."""
        return peak_bytes(lambda: self.model.fit(self.X))

    track_allocated_bytes.unit = "bytes"


class Stream:
    params = (["shuffled", "sorted"],)
    param_names = ("order",)
    timeout = 300
    n_rows = 2_000_000

    def setup(self, order):
        X = patches(self.n_rows, 16)
        self.X = X[np.argsort(X.sum(axis=1))] if order == "sorted" else X

    def time_partial_fit(self, _):
        streamed(self.X)

    def track_error(self, _):
        model = streamed(self.X)
        return true_error(self.X, model.transform(self.X), 5000, gamma=model.gamma_)

    def track_pickle_bytes(self, _):
        return len(pickle.dumps(streamed(self.X)))

    track_pickle_bytes.unit = "bytes"


class Dask:
    timeout = 300
    n_rows = 10_000_000

    def setup(self):
        self.running = cluster(patches(self.n_rows, 16, "float32"))
        self.X = self.running.__enter__()

    def teardown(self):
        self.running.__exit__(None, None, None)

    def time_fit(self):
        KCKPCA(10, random_state=0).fit(self.X)
