import numpy as np

from kcpca.pairwise import gram, kernel_matmul, kneighbors

from .data import patches


class Large:
    params = (["rbf", "poly"], [2, 16, 64, 800], ["float64", "float32"])
    param_names = ("kernel", "n_columns", "dtype")

    def setup(self, kernel, n_columns, dtype):
        self.X, self.Y = patches(8000, n_columns, dtype), patches(8000, n_columns, dtype, seed=1)
        self.V = np.random.default_rng(0).standard_normal((len(self.Y), 12)).astype(dtype)

    def time_gram(self, kernel, *_):
        gram(self.X, self.Y, kernel=kernel)

    def time_gram_symmetric(self, kernel, *_):
        gram(self.X, kernel=kernel)

    def time_kernel_matmul(self, kernel, *_):
        kernel_matmul(self.X, self.Y, self.V, kernel=kernel)

    def time_kernel_matmul_symmetric(self, kernel, *_):
        kernel_matmul(self.X, None, self.V, kernel=kernel)

    def peakmem_gram(self, kernel, *_):
        gram(self.X, self.Y, kernel=kernel)

    def peakmem_kernel_matmul(self, kernel, *_):
        kernel_matmul(self.X, self.Y, self.V, kernel=kernel)

    def track_error(self, kernel, n_columns, _):
        """The largest error in a corner of the matrix, relative to its largest value."""
        x, y = self.X[:50, None].astype(np.longdouble), self.Y[:100].astype(np.longdouble)
        if kernel == "rbf":
            exact = np.exp(-((x - y) ** 2).sum(axis=2) / n_columns)
        else:
            exact = ((x * y).sum(axis=2) / n_columns + 1) ** 3
        errors = gram(self.X[:50], self.Y[:100], kernel=kernel) - exact
        return float(np.abs(errors).max() / exact.max())


class Tiny:
    def setup(self):
        self.X, self.Y, self.V = np.random.default_rng(0).standard_normal((3, 10, 10))

    def time_gram(self):
        gram(self.X, self.Y)

    def time_kernel_matmul(self):
        kernel_matmul(self.X, self.Y, self.V)


class Neighbours:
    params = ([(100_000, 2), (30_000, 16), (30_000, 64), (10_000, 800)],)
    param_names = ("shape",)

    def setup(self, shape):
        self.X = patches(*shape)

    def time_kneighbors(self, _):
        kneighbors(self.X, n_neighbors=10)

    def time_kneighbors_at_a_recall(self, _):
        kneighbors(self.X, n_neighbors=10, recall=0.9)

    def peakmem_kneighbors(self, _):
        kneighbors(self.X, n_neighbors=10)
