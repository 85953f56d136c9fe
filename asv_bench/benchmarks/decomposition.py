from kcpca import KCKPCA, KernelPCA, Nystroem

from .common import true_error
from .data import Rows, patches


class Fit:
    params = (["rbf", "poly"], [(2000, 16), (15_000, 64), (60_000, 800), (1_000_000, 16)])
    param_names = ("kernel", "shape")
    timeout = 300

    def setup(self, kernel, shape):
        self.X, self.model = patches(*shape), KCKPCA(10, kernel=kernel, random_state=0)

    def time_fit_transform(self, *_):
        self.model.fit_transform(self.X)

    def peakmem_fit_transform(self, *_):
        self.model.fit_transform(self.X)

    def track_error(self, kernel, _):
        scores = self.model.fit_transform(self.X)
        return true_error(self.X, scores, kernel=kernel, gamma=self.model.gamma_)


class ExactFit(Fit):
    params = (["rbf", "poly"], [(500, 16), (2000, 64), (5000, 16), (20_000, 16), (10_000, 800)])

    def setup(self, kernel, shape):
        self.X, self.model = patches(*shape), KernelPCA(10, kernel=kernel, gamma="variance")


class Varied:
    """Many components, sparse rows, and kernels with structure."""

    CASES = (
        ("50 components", KCKPCA(50, random_state=0), Rows("patches", 200_000, 16)),
        ("50 components, wide", KCKPCA(50, random_state=0), Rows("patches", 20_000, 784)),
        ("50 components, exact", KernelPCA(50, kernel="rbf"), Rows("patches", 10_000, 16)),
        ("sparse, linear", KernelPCA(50), Rows("cells", 4000, 20_000)),
        ("sparse, rbf", KCKPCA(10, random_state=0), Rows("cells", 4000, 20_000)),
        ("sparse, narrow", KCKPCA(10, random_state=0), Rows("cells", 100_000, 40)),
        ("three columns", KernelPCA(10, kernel="rbf", gamma=0.3), Rows("normal", 200_000, 3)),
        ("float32", KernelPCA(10, kernel="rbf"), Rows("patches", 10_000, 784, "float32")),
        ("Matern", KCKPCA(10, kernel="matern32", random_state=0), Rows("patches", 200_000, 16)),
        ("Nystroem", Nystroem(n_components=300, random_state=0), Rows("patches", 200_000, 16)),
    )
    params = ([name for name, *_ in CASES],)
    param_names = ("case",)
    timeout = 300

    def setup(self, case):
        _, self.model, rows = self.CASES[self.params[0].index(case)]
        self.X = rows.load()

    def time_fit_transform(self, _):
        self.model.fit_transform(self.X)

    def peakmem_fit_transform(self, _):
        self.model.fit_transform(self.X)


class AllComponents:
    def setup(self):
        self.X = patches(2000, 16)

    def time_fit_transform(self):
        KernelPCA(kernel="rbf", gamma="variance").fit_transform(self.X)


class Inverse:
    params = ([2000, 20_000],)
    param_names = ("n_rows",)

    def setup(self, n_rows):
        self.X = patches(n_rows, 16)
        self.model = KernelPCA(10, kernel="rbf", gamma="variance", fit_inverse_transform=True)

    def time_fit(self, _):
        self.model.fit(self.X)

    def peakmem_fit(self, _):
        self.model.fit(self.X)


class Transform:
    params = ([1, 100_000],)
    param_names = ("n_rows",)

    def setup(self, n_rows):
        self.model = KCKPCA(10, random_state=0).fit(patches(200_000, 16))
        self.X = patches(n_rows, 16, seed=1)

    def time_transform(self, _):
        self.model.transform(self.X)


class ExactTransform(Transform):
    params = ([1, 10_000],)

    def setup(self, n_rows):
        self.model = KernelPCA(10, kernel="rbf", gamma="variance").fit(patches(10_000, 16))
        self.X = patches(n_rows, 16, seed=1)
