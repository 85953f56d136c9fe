from kcpca import KernelKMeans

from .data import patches


class Fit:
    params = ([10_000, 1_000_000],)  # exact, and on landmarks
    param_names = ("n_rows",)

    def setup(self, n_rows):
        self.X, self.model = patches(n_rows, 16), KernelKMeans(8, random_state=0)

    def time_fit(self, _):
        self.model.fit(self.X)

    def peakmem_fit(self, _):
        self.model.fit(self.X)

    def track_inertia_per_row(self, n_rows):
        return self.model.fit(self.X).inertia_ / n_rows
