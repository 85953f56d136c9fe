"""Fault detection by kernel PCA."""

from functools import partial
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin, clone
from sklearn.utils import Tags

from kcpca import _checks
from kcpca._base.estimator import Estimator
from kcpca._monitoring.codes import rows_with_codes
from kcpca._monitoring.contributions import Contributions
from kcpca._monitoring.gauge import STATISTICS, Gauge
from kcpca._monitoring.limits import calibrated_limits, folds
from kcpca._monitoring.standardiser import Standardiser, refuse_sparse
from kcpca._rows import Chunks, map_rows, open_rows
from kcpca._typing import Array, Matrix, Seed
from kcpca.decomposition import KCKPCA, KernelPCA

__all__ = ["KernelPCAMonitor", "Statistics"]

MIN_SAMPLES = 4


class Statistics(NamedTuple):
    """What :meth:`KernelPCAMonitor.statistics` returns.

    Examples
    --------
    >>> import numpy as np
    >>> from kcpca.monitor import KernelPCAMonitor
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> t2, spe = KernelPCAMonitor().fit(X).statistics(X)
    >>> t2.shape
    (200,)
    """

    t2: Array
    """The sum of each row's squared scores, each over its variance."""
    spe: Array
    """Each row's squared distance, in feature space, from its projection."""


class KernelPCAMonitor(OutlierMixin, Estimator):
    """Learns normal operation, and raises an alarm on rows that depart from it.

    A row is an alarm if its T² or its squared prediction error (SPE) is above the limit. T² sees
    unusual moves along the components, and SPE sees moves off them. Columns are standardised. One
    that is constant is no error, and any later move of it, beyond rounding, is an alarm.
    Training rows that hold a code in place of a reading, such as -9999, are set aside.

    Parameters
    ----------
    estimator : KCKPCA, KernelPCA or None, default=None
        A copy is fitted to the standardised rows. None is ``KCKPCA(0.98, gamma_scale=0.003)``:
        monitoring wants a wide kernel. The kernel cannot be "sigmoid" or "precomputed". Labels
        given as its `partition` are one for each row of X, whether or not it is set aside.
    false_alarm_rate : float, default=0.01
        The share of normal rows that should be alarms, by either statistic. The limits come from
        runs of rows that are held out in turn, so pass the rows in their order in time.
    random_state : int, Generator, RandomState or None, default=None
        If given, it replaces the estimator's.

    Attributes
    ----------
    estimator_ : KCKPCA or KernelPCA
    t2_limit_, spe_limit_ : float
    distance_limit_ : float
        Infinite, unless the kernel is such that a very far row might pass neither limit. Then a row
        is also an alarm if the sum of its squared standardised values is above this.
    offset_ : float
        -1: the value of :meth:`score_samples` at the limits.
    mean_, scale_ : ndarray of shape (n_features_in_,)
        The columns' means and standard deviations, without the rows set aside; 1 for a constant.
    set_aside_ : ndarray of shape (n_set_aside,)
        The positions in X of the rows that the fit left out, in order. Each holds a customary code,
        or a stray value that is far beyond the reach of its column's tail.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    Examples
    --------
    >>> import numpy as np
    >>> from kcpca.monitor import KernelPCAMonitor
    >>> rng = np.random.default_rng(0)
    >>> load = rng.normal(size=(1000, 1))
    >>> normal = [80, 2, 300] + [5, 0.1, 20] * (load + 0.1 * rng.normal(size=(1000, 3)))
    >>> monitor = KernelPCAMonitor(random_state=0).fit(normal)
    >>> rows = [[85, 2.1, 320], [80, 2.2, 300]]
    >>> monitor.predict(rows)
    array([ 1, -1])
    >>> int(monitor.contributions(rows)[1].argmax())
    1
    """

    _saved_as: ClassVar = {"_standardiser": "units", "_gauge": "gauge", "_contributions": "blame"}

    def __init__(
        self,
        estimator: KCKPCA | KernelPCA | None = None,
        *,
        false_alarm_rate: float = 0.01,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.false_alarm_rate = false_alarm_rate
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn normal operation, and set the limits.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            In the plant's own units, and in their order in time.
        y : ignored

        Returns
        -------
        self
        """
        model, rate = self._check_estimator(), self.false_alarm_rate
        if not 0 < _checks.check_number(rate, "false_alarm_rate") < 1:
            raise ValueError(f"false_alarm_rate must be between 0 and 1, not {rate!r}.")
        if model.kernel == "chi2":
            raise ValueError(
                "kernel='chi2' takes no negative values, which standardised rows have."
            )
        with self._fitting_rows(X, _checks.check_points) as (given, _, _):
            if len(points := refuse_sparse(given)) < MIN_SAMPLES:
                raise ValueError(f"X has {len(points)} sample(s), but limits need {MIN_SAMPLES}.")
            self.set_aside_ = rows_with_codes(points)
            points, labels = _without(self.set_aside_, points, _labels_of(model, len(points)))
            self._standardiser = Standardiser.of(points)
            chunks = open_rows(points, model.n_jobs)
            rows = map_rows(chunks, self._standardiser.standardised, float, points.shape[1])
            self.estimator_, self._gauge = model, _fit_gauge(model, rows, labels)

            fold_model, held_out = _with_resolved_parameters(model), np.empty((len(rows), 3))
            for inside, outside in folds(len(rows)):
                gauge = _fit_gauge(fold_model, rows, labels, inside)
                held_out[outside] = _readings(gauge, rows[outside], model.n_jobs)
            fitted = _readings(self._gauge, rows, model.n_jobs)
            rounding = 1e-9 * np.array([1, model.explained_variance_.sum() or 1, 1])
            limits = calibrated_limits(self._gauge, held_out, fitted, float(rate), rounding)
            self.t2_limit_, self.spe_limit_, self.distance_limit_ = limits.tolist()
            self.offset_ = -1.0

            usual = np.maximum(np.median(held_out, axis=0), rounding)
            self._contributions = Contributions.of(self._gauge, rows, usual, model.n_jobs)
            self.mean_, self.scale_ = self._standardiser.mean, self._standardiser.scale
        return self

    def statistics(self, X: ArrayLike) -> Statistics:
        """Find T² and SPE.

        Parameters
        ----------
        X : array-like of shape (n_new, n_features)

        Returns
        -------
        Statistics
            With the fields `t2` and `spe`, each of shape (n_new,).
        """
        values = self._measure(X)
        return Statistics(values[:, 0], values[:, 1])

    def score_samples(self, X: ArrayLike) -> Array:
        """Find how normal each row is: minus the largest of its statistics, each over its limit.

        Parameters
        ----------
        X : array-like of shape (n_new, n_features)

        Returns
        -------
        ndarray of shape (n_new,)
        """
        values = self._measure(X)
        return -(values / [self.t2_limit_, self.spe_limit_, self.distance_limit_]).max(axis=1)

    def decision_function(self, X: ArrayLike) -> Array:
        """Find ``score_samples(X) - offset_``, which is negative for an alarm.

        Parameters
        ----------
        X : array-like of shape (n_new, n_features)

        Returns
        -------
        ndarray of shape (n_new,)
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> Array:
        """Tell normal rows from alarms.

        Parameters
        ----------
        X : array-like of shape (n_new, n_features)

        Returns
        -------
        ndarray of shape (n_new,)
            1 for a normal row, and -1 for an alarm.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def contributions(self, X: ArrayLike, statistic: str = "spe") -> Any:
        """Share each row's statistic out among the variables.

        A variable's share goes by how much the statistic would fall if that variable alone were
        corrected, which the gradient gives. A row's contributions add up to its statistic.

        Parameters
        ----------
        X : array-like of shape (n_new, n_features)
        statistic : "spe" or "t2", default="spe"

        Returns
        -------
        ndarray of shape (n_new, n_features)
            For a pandas or polars frame, a frame with the same columns and index.
        """
        column = STATISTICS.index(_checks.check_word(statistic, "statistic", STATISTICS))
        rows = self._standardiser.standardised(self._check_rows(X, _checks.check_points))
        shares = self._contributions.shares(self._gauge, rows, column, self.estimator_.n_jobs)
        return _checks.frame_like(X, shares, has_index=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    def _measure(self, X: ArrayLike) -> Array:
        points, standardised = self._check_rows(X, self._open), self._standardiser.standardised
        gauge, n_jobs = self._gauge, self.estimator_.n_jobs
        return map_rows(points, lambda rows: gauge.read(standardised(rows), n_jobs), float, 3)

    def _open(self, X: Any) -> Matrix | Chunks:
        return open_rows(X, self.estimator_.n_jobs, self.estimator_.kernel)

    def _check_estimator(self) -> KCKPCA | KernelPCA:
        if not isinstance(self.estimator, KCKPCA | KernelPCA | None):
            raise TypeError(
                f"estimator must be kcpca's KCKPCA or KernelPCA, or None, not {self.estimator!r}."
            )
        model = KCKPCA(0.98, gamma_scale=0.003) if self.estimator is None else clone(self.estimator)
        if model.kernel in ("sigmoid", "precomputed"):
            raise ValueError(f"A monitor cannot use kernel={model.kernel!r}.")
        if self.random_state is not None:
            model.set_params(random_state=self.random_state)
        return model


def _labels_of(model: KCKPCA | KernelPCA, n_rows: int) -> Array | None:
    if isinstance(model, KernelPCA) or isinstance(model.partition, str):
        return None
    return _checks.check_labels(model.partition, "partition", n_rows)


def _without(set_aside: Array, points: Array, labels: Array | None) -> tuple[Array, Array | None]:
    if not len(set_aside):
        return points, labels
    if len(points) - len(set_aside) < MIN_SAMPLES:
        raise ValueError(
            f"{len(set_aside)} of the {len(points)} rows hold a code such as -9999, and limits "
            f"need {MIN_SAMPLES} without one. Drop the columns that hold most of the codes."
        )
    kept = np.delete(np.arange(len(points)), set_aside)
    return points[kept], None if labels is None else labels[kept]


def _fit_gauge(
    model: KCKPCA | KernelPCA, rows: Array, labels: Array | None, fold: Array | slice = slice(None)
) -> Gauge:
    if labels is not None:
        model.set_params(partition=labels[fold])
    model.fit(rows[fold])
    if np.isnan(model.explained_variance_ratio_).any():
        raise ValueError("The kernel has negative eigenvalues, so there is no SPE.")
    return Gauge.of(model._kernel, model._expansion, model.explained_variance_)


def _with_resolved_parameters(model: KCKPCA | KernelPCA) -> KCKPCA | KernelPCA:
    """A copy that will have the same kernel and count of components on other rows."""
    copy = clone(model)
    if model.gamma_ is not None:
        copy.set_params(gamma=model.gamma_, gamma_scale=1.0)
    if isinstance(model.n_components, Real) and model.n_components_:
        copy.set_params(n_components=model.n_components_)
    return copy


def _readings(gauge: Gauge, rows: Array, n_jobs: int | None) -> Array:
    chunks = open_rows(rows, n_jobs, gauge.kernel.function)
    return map_rows(chunks, partial(gauge.read, n_jobs=n_jobs), float, 3)
