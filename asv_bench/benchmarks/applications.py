from kcpca import KernelPCA, KernelPCAMonitor

from .data import patches


class Monitor:
    params = ([500, 200_000],)
    param_names = ("n_rows",)

    def setup(self, n_rows):
        self.X = patches(n_rows, 36)
        self.monitor = KernelPCAMonitor(random_state=0).fit(self.X)

    def time_fit(self, _):
        self.monitor.fit(self.X)

    def peakmem_fit(self, _):
        self.monitor.fit(self.X)

    def time_predict_one_row(self, _):
        self.monitor.predict(self.X[:1])

    def time_contributions(self, _):
        self.monitor.contributions(self.X)

    def track_false_alarm_rate(self, _):
        return float((self.monitor.predict(patches(50_000, 36, seed=1)) == -1).mean())


class Denoise:
    params = (["rbf", "poly"],)
    param_names = ("kernel",)

    def setup(self, kernel):
        self.model = KernelPCA(30, kernel=kernel, gamma="variance").fit(patches(3000, 64))
        self.X = patches(500, 64, seed=1)

    def time_denoise(self, _):
        self.model.denoise(self.X)
