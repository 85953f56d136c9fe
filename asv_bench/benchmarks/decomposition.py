from kcpca import KCKPCA, KernelPCA

from .common import true_error
from .data import patches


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
