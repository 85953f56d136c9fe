"""K-means cells. They come in districts, so that a row need not meet every centre."""

from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine, Progress, cell_means
from kcpca._neighbours.search import MINUS_SQUARED_DISTANCE, starts_of
from kcpca._parallel.threads import over_chunks
from kcpca._typing import Array

CELLS_PER_DISTRICT = 96
ROWS_PER_CENTRE = 48  # in the sample that places the centres
LLOYD_STEPS = 3
MOST_TRIED = 512  # centres, by a row of an approximate search


class Grouping(NamedTuple):
    """Rows in the order of their labels."""

    labels: Array
    members: Array
    starts: Array

    @classmethod
    def of(cls, labels: Array, n_labels: int) -> Grouping:
        short = labels.astype(np.min_scalar_type(n_labels))  # which NumPy sorts in linear time
        sizes = np.bincount(labels, minlength=n_labels)
        return cls(labels, np.argsort(short, kind="stable"), starts_of(sizes))

    def rows(self, label: int) -> Array:
        return self.members[self.starts[label] : self.starts[label + 1]]


class Partition:
    """Each cell holds the rows that are nearest its centre, or unless it is exact, about so."""

    def __init__(
        self, points: Array, cell_rows: int, is_exact: bool, n_jobs: int | None, progress: Progress
    ) -> None:
        self.engine = Engine(MINUS_SQUARED_DISTANCE, True, n_jobs)
        self.products = Engine.euclidean(n_jobs).in_float32(True)
        self.most_tried, self.progress = len(points) if is_exact else MOST_TRIED, progress
        n_districts = -(-len(points) // (cell_rows * CELLS_PER_DISTRICT))
        self.districts = self._kmeans(points, np.arange(len(points)), n_districts)
        by_district = self._by_district(points)

        def split(district: int) -> Array:
            rows = by_district[0].rows(district)
            return self._kmeans(points, rows, round(len(rows) / cell_rows))

        self.centres = np.vstack(list(over_chunks(split, range(len(self.districts)), n_jobs)))
        labels = self._homes(points, *by_district)
        is_used = np.bincount(labels, minlength=len(self.centres)) > 0
        self.centres = self.centres[is_used]
        self.cells = Grouping.of((np.cumsum(is_used) - 1)[labels], len(self.centres))

    def by_home(self, points: Array) -> Grouping:
        return Grouping.of(self._homes(points, *self._by_district(points)), len(self.centres))

    def routes(self, homes: Array) -> Array:
        """For each of these cells, all the cells in order of distance, itself first."""
        squares = -self.engine.gram(self.centres[homes], self.centres)
        squares[np.arange(len(homes)), homes] = -1
        return np.argsort(squares, axis=1)

    def plane_distances(self, points: Array, route: Array) -> Array:
        """From each row to the planes halfway between the route's first centre and the others."""
        home, steps = self.centres[route[0]], self.centres[route[1:]] - self.centres[route[0]]
        gaps = np.sqrt(np.einsum("ij,ij->i", steps, steps)) + np.float32(1e-18)
        along = self.products.gram(points - home, steps / gaps[:, None])
        return np.subtract(gaps / 2, along, out=along)

    def _kmeans(self, points: Array, rows: Array, count: int) -> Array:
        size = min(len(rows), ROWS_PER_CENTRE * max(1, count))
        sample = points[rows[np.random.default_rng(0).choice(len(rows), size, replace=False)]]
        return kmeans_centres(sample, max(1, count), LLOYD_STEPS, self.engine.n_jobs)

    def _by_district(self, points: Array) -> tuple[Grouping, Array]:
        labels, least = _nearest(self.engine, points, self.districts)
        return Grouping.of(labels, len(self.districts)), np.sqrt(least / 2)

    def _homes(self, points: Array, by_district: Grouping, distances: Array) -> Array:
        labels, gaps = (
            np.empty(len(points), np.intp),
            self.engine.gram(self.districts, self.centres),
        )

        def assign(district: int) -> int:
            rows, lengths = by_district.rows(district), np.sqrt(-gaps[district])
            if len(rows):  # by the triangle inequality, farther centres are no row's nearest
                is_near = lengths <= 1.01 * (2 * distances[rows].max() + lengths.min())
                tried = np.sort(np.argsort(lengths)[: min(is_near.sum(), self.most_tried)])
                labels[rows] = tried[_nearest(self.engine, points[rows], self.centres[tried])[0]]
            return len(rows)

        self.progress.start("cells", len(points))
        for n_rows in over_chunks(assign, range(len(self.districts)), self.engine.n_jobs):
            self.progress.advance(n_rows)
        return labels


def kmeans_centres(sample: Array, count: int, n_steps: int, n_jobs: int | None) -> Array:
    """At most `count`, from the first of these shuffled float32 rows, whose entries are about 1."""
    if not len(sample):
        return sample
    # Products are quicker than differences, and their rounding only moves the centres.
    origin, engine = np.median(sample[:49], axis=0), Engine.euclidean(n_jobs).in_float32(True)
    centres = (sample := sample - origin)[:count]
    for _ in range(n_steps):
        labels = engine.assign(sample, centres, None, engine.diagonal(centres)).labels
        centres = cell_means(sample, labels)
    return centres + origin


def _nearest(engine: Engine, points: Array, centres: Array) -> tuple[Array, Array]:
    """And twice the squared distance to it."""
    return engine.assign(points, centres, None, np.zeros(len(centres)))[:2]
