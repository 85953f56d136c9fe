"""Ways to compare our answer with a peer's. Each function returns a judge."""

from collections.abc import Callable
from typing import Any

import numpy as np
from benchmarks.common import true_error
from benchmarks.data import Matrix
from scipy.linalg import orthogonal_procrustes, subspace_angles
from sklearn.base import BaseEstimator
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import pairwise_kernels

from kcpca.pairwise import kernel_diagonal, kernel_matmul
from peers.harness import Judge, Verdict

TOL = 1e-2  # KCKPCA's default


def on(read: Callable, judge: Judge) -> Judge:
    """Judge what is read from each answer, such as a model's labels, outside the timing."""
    return lambda ours, theirs: judge(read(ours), read(theirs))


def close(tolerance: float | None = None) -> Judge:
    """The same numbers, relative to the largest. By default, to the square root of rounding."""

    def judge(ours: Any, theirs: Any) -> Verdict:
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        if ours.shape != theirs.shape:
            return Verdict(False, f"shape {ours.shape} against {theirs.shape}")
        rounding = max(np.finfo(answer.dtype).eps for answer in (ours, theirs))
        difference = np.abs(ours - theirs).max() / (np.abs(theirs).max() or 1)
        return Verdict(difference <= (tolerance or rounding**0.5), f"differs by {difference:.0e}")

    return judge


def same_up_to_rotation(tolerance: float = 5 * TOL) -> Judge:
    """The same scores, but for their signs and the mixing of components with close eigenvalues."""

    def judge(ours: Any, theirs: Any) -> Verdict:
        ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
        turned = ours @ orthogonal_procrustes(ours, theirs)[0]
        difference = np.linalg.norm(turned - theirs) / np.linalg.norm(theirs)
        return Verdict(difference <= tolerance, f"scores differ by {difference:.0e}")

    return judge


def same_span(radians: float = 0.1) -> Judge:
    """With the constant, since a peer drops any one null vector of a graph in pieces."""

    def judge(*embeddings) -> Verdict:
        spans = [np.column_stack([Z, np.ones(len(Z))]) for Z in embeddings]
        angle = subspace_angles(*(span / np.linalg.norm(span, axis=0) for span in spans)).max()
        return Verdict(angle < radians, f"angle {angle:.0e}")

    return judge


def same_labels(least_share: float = 1) -> Judge:
    def judge(ours: Any, theirs: Any) -> Verdict:
        share = np.mean(ours == theirs)
        return Verdict(share >= least_share, f"{100 * share:.4g} % of labels are the same")

    return judge


def _once(measure: Callable[[Any], float]) -> Callable[[Any], float]:
    """For our answer, which is the same in every trial of a search."""
    seen: list = []

    def measured(ours: Any) -> float:
        if not seen or seen[0] is not ours:
            seen[:] = ours, measure(ours)
        return seen[1]

    return measured


def no_worse(
    name: str, loss: Callable, slack: float, margin: float = 0, within: float | None = None
) -> Judge:
    """For methods that end at different optima.

    Our loss may exceed the peer's by a share `slack` of it, plus `margin`. The peer is as good if
    its loss exceeds ours by at most a share `within`; or always, if it has no accuracy to buy.
    """
    our_loss = _once(loss)

    def judge(ours: Any, theirs: Any) -> Verdict:
        ours, theirs = our_loss(ours), loss(theirs)
        is_as_good = within is None or theirs <= ours + within * abs(ours)
        agrees = ours <= theirs + slack * abs(theirs) + margin
        return Verdict(agrees, f"{name} {ours:.4g} against {theirs:.4g}", is_as_good)

    return judge


def equal_error(X: Matrix, **kernel) -> Judge:
    """Of the scores of a kernel PCA. An error below half of `tol` earns nothing."""

    def error(Z: np.ndarray) -> float:
        return true_error(X, Z, 10_000, **kernel)

    our_error = _once(error)

    def judge(ours: Any, theirs: Any) -> Verdict:
        errors = our_error(ours), error(theirs)
        # Any eigenvectors have a small error: the variance shows that they are the leading ones.
        share = np.square(ours).sum(dtype=float) / np.square(theirs).sum(dtype=float)
        is_as_good = errors[1] <= max(errors[0], TOL / 2) and share <= 1 + 5 * TOL
        is_leading = share >= 1 - 5 * TOL or errors[1] > 5 * TOL
        agrees = errors[0] <= 1.5 * TOL and is_leading  # the error is measured on a sample
        return Verdict(agrees, "error {:.1e} against {:.1e}".format(*errors), is_as_good)

    return judge


def equal_inertia(X: Matrix, within: float | None = None, **kernel) -> Judge:
    """Of labels, in the true feature space, on at most 20,000 fixed rows.

    It is given as a share of the variance, of which local optima differ by a few hundredths.
    """
    some = np.random.default_rng(0).permutation(X.shape[0])[:20_000]
    X = X[some]

    def inertia(labels: np.ndarray) -> float:
        members = np.eye(labels.max() + 1, dtype=X.dtype)[labels[some]]
        sums = (members * kernel_matmul(X, None, members, **kernel)).sum(axis=0, dtype=float)
        trace = kernel_diagonal(X, **kernel).sum(dtype=float)
        return trace - (sums / np.maximum(members.sum(axis=0), 1)).sum()

    total = inertia(np.zeros(some.max() + 1, int))
    return no_worse("inertia", lambda labels: inertia(labels) / total, 0, 0.05, within)


def same_partition(affinity: Callable[[], Any]) -> Judge:
    """The same clusters; or, as k-means ends at many optima, a normalised cut nearly as small."""

    def cut(labels: np.ndarray) -> float:
        members = np.equal.outer(labels, np.unique(labels)).astype(float)
        links = members.T @ (affinity() @ members)
        return (1 - links.diagonal() / links.sum(axis=1)).sum()

    def judge(ours: Any, theirs: Any) -> Verdict:
        index = adjusted_rand_score(ours, theirs)
        if index > 0.9:
            return Verdict(True, f"adjusted Rand index {index:.2f}")
        agrees, remark, _ = no_worse("cut", cut, 0.15)(ours, theirs)
        return Verdict(agrees, f"adjusted Rand index {index:.2f}, {remark}", is_as_good=False)

    return judge


def same_reconstruction(X: Matrix) -> Judge:
    """Of two fitted linear models: the share of the variance that each loses."""

    def lost(model: BaseEstimator) -> float:
        return np.square(X - model.inverse_transform(model.transform(X))).mean() / X.var(0).mean()

    return no_worse("lost variance", lost, 0.05, margin=0.005)


def squared_norms(X: Matrix, train: Matrix, gamma: float) -> np.ndarray:
    """Each row's squared distance from the training rows' mean under the rbf kernel."""
    means = [pairwise_kernels(Y, train, "rbf", gamma=gamma).mean(axis=1) for Y in (X, train)]
    return 1 - 2 * means[0] + means[1].mean()
