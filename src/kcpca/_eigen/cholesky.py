"""A sparse Cholesky factor, multifrontal, by nested dissection. Its cost is known beforehand."""

from bisect import bisect_right
from itertools import pairwise

import numpy as np
from scipy.linalg import blas, lapack

from kcpca._eigen.dissection import bisect, renumbered
from kcpca._eigen.fronts import Front, solve
from kcpca._eigen.recurrence import CompiledGraph
from kcpca._engine import Progress
from kcpca._parallel.blas import one_blas_thread
from kcpca._typing import Array, Sparse

HUB_DEGREE = 8  # times the median
PARALLEL_CUTS = 2  # the subtrees below them are solved side by side
MOST_FRONT_NODES = 768  # a longer separator takes several fronts, since Ctrl-C waits for one


class Cholesky:
    """Of a symmetric positive semi-definite matrix, plus a shift."""

    def __init__(self, matrix: Sparse, n_jobs: int | None) -> None:
        """Only plans the work."""
        self._order, starts, self._subtrees = _elimination_order(matrix, bisect(matrix, n_jobs))
        matrix, self._n_jobs = renumbered(matrix, self._order), n_jobs
        self._matrix, self._fronts = CompiledGraph(matrix), _plan_fronts(matrix, starts)
        own, later = np.array([(f.size, len(f.later)) for f in self._fronts], float).T
        self.n_values = int(own @ (own + later))
        self.n_bytes = 8 * (self.n_values + 3 * (own + later).max() ** 2)
        self._costs = own**3 / 3 + own * later * (own + later / 2) + 40 * later**2
        self.cost = float(self._costs.sum())  # in multiply-adds

    def factor(self, shift: float, progress: Progress) -> None:
        """Raises the shift if rounding has made the matrix indefinite."""
        with one_blas_thread.lifted_for(self._costs.max() / 3, self._n_jobs):
            while not self._try_factor(shift, progress):
                shift *= 30
        self.shift = shift

    def solve(self, columns: Array) -> Array:
        solution = np.empty_like(columns, order="C")
        solution[self._order] = solve(
            self._fronts, self._subtrees, columns[self._order], self._n_jobs
        )
        return solution

    def _try_factor(self, shift: float, progress: Progress) -> bool:
        progress.start("factoring", int(self.cost))
        scratch, firsts = np.empty(len(self._order), np.intp), [f.first for f in self._fronts]
        waiting: dict[int, list[tuple[Front, Array]]] = {}
        for index, (front, cost) in enumerate(zip(self._fronts, self._costs, strict=True)):
            children = waiting.pop(index, [])
            own, coupling, update = front.assemble(self._matrix, shift, children, scratch)
            factor, is_indefinite = lapack.dpotrf(own, lower=True, overwrite_a=True)
            if is_indefinite:
                return False
            panel = np.empty((front.size + len(front.later), front.size))
            panel[: front.size] = inverse = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
            if len(front.later):
                on_the_right = {"side": 1, "lower": True, "overwrite_b": True}
                coupling = blas.dtrmm(1, inverse, coupling, trans_a=True, **on_the_right)
                update = blas.dsyrk(-1, coupling, 1, update, lower=True, overwrite_c=True)
                panel[front.size :] = blas.dtrmm(-1, inverse, coupling, **on_the_right)
                waiting.setdefault(_parent(front, firsts), []).append((front, update))
            front.keep(panel)
            progress.advance(int(cost))
        return True


def _elimination_order(matrix: Sparse, leaves: Array) -> tuple[Array, Array, Array]:
    """Each separator comes after the two halves that it parts.

    Also gives where the fronts start, and the ranges of fronts that lie below the first cuts.

    A node joins the separator of the first cut that one of its edges crosses from the lower half.
    But a hub, such as the first of many equal rows, joins it from either half, and spares the
    other ends of its edges.
    """
    degrees = np.diff(matrix.indptr)
    is_hub = degrees > HUB_DEGREE * np.median(degrees)
    ends = np.where(is_hub, 0, leaves)[matrix.indices]
    farthest = np.maximum.reduceat(np.append(ends, 0), matrix.indptr[:-1])
    crossings = leaves ^ np.maximum(farthest, leaves)
    if is_hub.any():
        spokes = matrix[is_hub]
        cuts = leaves[spokes.indices] ^ np.repeat(leaves[is_hub], degrees[is_hub])
        crossings[is_hub] = np.maximum.reduceat(cuts, spokes.indptr[:-1])
    heights = np.frexp(crossings)[1]
    keys = (leaves | ((1 << heights) - 1)) * 64 + heights
    order = np.argsort(keys, kind="stable")
    bounds = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1))
    starts = []
    for first, stop in pairwise(bounds):
        n_fronts = -((first - stop) // MOST_FRONT_NODES)
        starts.append(first + np.arange(n_fronts) * (stop - first) // n_fronts)
    firsts = np.concatenate(starts)
    n_lower_cuts = max(0, int(leaves.max()).bit_length() - PARALLEL_CUTS)
    nodes = order[firsts]
    parts = np.where(heights[nodes] <= n_lower_cuts, leaves[nodes] >> n_lower_cuts, -1)
    subtrees = [np.flatnonzero(parts == part) for part in np.unique(parts[parts >= 0])]
    ranges = np.array([(fronts[0], fronts[-1] + 1) for fronts in subtrees], np.intp)
    return order, np.append(firsts, len(order)), ranges.reshape(-1, 2)


def _plan_fronts(matrix: Sparse, starts: Array) -> list[Front]:
    """The symbolic factorisation."""
    fronts, firsts = [], starts[:-1].tolist()
    passed_on: dict[int, list[Array]] = {}
    for index, (first, stop) in enumerate(pairwise(starts.tolist())):
        touched = matrix.indices[matrix.indptr[first] : matrix.indptr[stop]]
        touched = np.concatenate([touched, *passed_on.pop(index, [])], dtype=np.intp)
        later = np.sort(touched[touched >= stop])
        fronts.append(Front(first, stop - first, later[np.diff(later, prepend=-1) > 0]))
        if len(later):
            passed_on.setdefault(_parent(fronts[-1], firsts), []).append(fronts[-1].later)
    return fronts


def _parent(front: Front, firsts: list[int]) -> int:
    """The front that eliminates the first of its later nodes, and so takes its update."""
    return bisect_right(firsts, front.later[0]) - 1
