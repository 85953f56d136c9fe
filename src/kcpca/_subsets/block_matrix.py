"""The paper's block matrix, on weighted landmarks, and the directions that it spans."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from kcpca import _eigen
from kcpca._checks import check_memory
from kcpca._eigen import Eigenpairs, Operator, all_eigenpairs
from kcpca._engine import Engine, precision
from kcpca._subsets.landmarks import Landmarks
from kcpca._subsets.partition import cut_up, partition
from kcpca._typing import Array, Points

FLOAT32_RIDGE = 1e-9
AUTO_SHARE = 0.99999
FEWER_LANDMARKS = 'Lower n_landmarks, or leave it at "auto".'


class Recipe(NamedTuple):
    """How to split the landmarks, and what to keep of each subset. None is automatic."""

    partition: str | Array = "kernel-kmeans"  # a method, or a label for each row
    n_subsets: int | None = None
    subset_variance: float | None = None
    center: bool = True

    @property
    def has_labels(self) -> bool:
        """Each belongs to a row, which can then be neither moved nor merged with its copies."""
        return not isinstance(self.partition, str)

    @property
    def is_automatic(self) -> bool:
        return not self.has_labels and self == Recipe(center=self.center)


class BlockMatrix:
    """A' K A, for the block-diagonal A that holds each subset's leading directions.

    A vector of its order stands for a direction in feature space, and `expand` writes that
    direction on the landmarks. With centring, directions are taken about the landmarks' mean.
    """

    def __init__(
        self,
        engine: Engine,
        landmarks: Landmarks,
        recipe: Recipe,
        least_order: int,
        rng: np.random.Generator,
    ) -> None:
        self.landmarks, self.center = landmarks, recipe.center
        self.total_weight = landmarks.weights.sum()
        self.mean = landmarks.weights / self.total_weight  # as coefficients of the landmarks
        self._engine, self._points = engine.in_float64().for_reuse(landmarks.points)
        self._floor_for = partial(precision.rounding_floor, engine.kernel, landmarks.points)

        self.labels = self._split(recipe, rng)
        self._members = [np.flatnonzero(self.labels == label) for label in np.unique(self.labels)]
        _check_subsets_fit([len(members) for members in self._members])
        spectra = [self._decompose_subset(members) for members in self._members]
        self.ranks = _contribution_ranks(spectra, recipe.subset_variance or AUTO_SHARE, least_order)
        self._blocks = [
            self._block(members, spectrum.first(rank).vectors)
            for members, spectrum, rank in zip(self._members, spectra, self.ranks, strict=True)
        ]
        del spectra
        self._starts = np.cumsum([0] + [block.shape[1] for block in self._blocks])
        self.order = int(self._starts[-1])
        check_memory(24 * self.order**2, f"A block matrix of order {self.order:,}", FEWER_LANDMARKS)
        self._matrix = self._assemble()
        self._whiteners: dict[bool, Array] = {}

        self.mean_products = self.products(self.mean[:, None])[:, 0]
        self.mean_norm = float(self.mean @ self.mean_products)
        if self.center:
            self._centre_matrix()

    def leading(self, count: int, is_final: bool, rng: np.random.Generator) -> Eigenpairs:
        """The largest eigenvalues, with unit directions as coefficients of the landmarks."""
        count = min(count, self.order)
        if not is_final and self.order > 1000 and count > 100:  # a power step will follow
            pairs = _eigen.rough_eigenpairs(self._matrix, count, self._engine.n_jobs, rng)
        elif self.order <= max(1500 if is_final else 200, 12 * count):
            pairs = _eigen.leading_eigenpairs(self._matrix, count)
        else:
            start = rng.standard_normal((self.order, count + 8))
            operator = Operator(self._matrix.__matmul__, lambda _: self.floor)
            tol = 1e-8 if is_final else 1e-2
            ritz = _eigen.block_krylov(operator, start, count, lambda values: tol * np.abs(values))
            pairs = Eigenpairs(ritz.values, ritz.vectors).first(count)
        values, vectors = pairs.above(self.floor)
        return Eigenpairs(values, self._expand(vectors / np.sqrt(values)))

    @cached_property
    def magnitude(self) -> float:
        """The size of the uncentred kernel matrix, to which its rounding is proportional."""
        return abs(self.mean_norm) * self.total_weight + float(np.linalg.norm(self._matrix))

    @property
    def floor(self) -> float:
        """The level at which an eigenvalue is only rounding."""
        return self._floor_for(self.magnitude)

    def span(self, float32: bool) -> Span:
        """Leaves out directions that the precision of later passes could not tell from noise."""
        if float32 not in self._whiteners:
            ridge = max(self.floor, FLOAT32_RIDGE * self.magnitude if float32 else 0, 1e-300)
            matrix = self._matrix
            if self.center:  # lifts the null vector that centring made; `_expand` ignores it
                matrix = matrix + np.outer(self.magnitude * self._mean_vector, self._mean_vector)
            self._whiteners[float32] = _eigen.whitener(matrix, ridge)
        return Span(self, self._whiteners[float32])

    def products(self, coefficients: Array) -> Array:
        return self._engine.matmul(self._points, self._points, coefficients)

    def _split(self, recipe: Recipe, rng: np.random.Generator) -> Array:
        if not isinstance(recipe.partition, str):
            return recipe.partition[self.landmarks.indices]
        weights = self.landmarks.weights
        n_subsets = recipe.n_subsets or max(1, round(np.sqrt(len(weights)) / 2))
        _check_subsets_fit([len(weights) // n_subsets] * min(n_subsets, len(weights)))  # at best
        # When nearly all of each subset is kept, a rough split does as well as a converged one.
        max_iter = 300 if recipe.subset_variance else 3
        labels = partition(
            self._engine, self._points, weights, recipe.partition, n_subsets, max_iter, rng
        )
        most = max(512, 4 * len(labels) // n_subsets)
        return labels if recipe.n_subsets else cut_up(labels, most)

    def _decompose_subset(self, members: Array) -> Eigenpairs:
        points, weights = self._points[members], self.landmarks.weights[members]
        gram, roots = self._engine.gram(points, points), np.sqrt(weights)
        floor = self._floor_for(np.abs(gram).max() * weights.sum())
        if self.center:
            means = gram @ (weights / weights.sum())
            gram -= means[:, None] + (means - means @ weights / weights.sum())
        return all_eigenpairs(gram * roots * roots[:, None]).above(floor)

    def _block(self, members: Array, vectors: Array) -> Array:
        """A_i. With centring, its last column is the subset's mean, by the root of its weight."""
        roots = np.sqrt(self.landmarks.weights[members])
        if self.center:
            mean = roots / np.linalg.norm(roots)
            vectors = np.column_stack([vectors - np.outer(mean, mean @ vectors), mean])
        return vectors * roots[:, None]

    def _assemble(self) -> Array:
        """A_i' K_ij A_j for each pair of subsets, with K_ij A_j as one fused product."""
        matrix = np.zeros((self.order, self.order))
        points: Points = self._points[np.concatenate(self._members)]
        edges = np.cumsum([0] + [len(members) for members in self._members])
        spans = list(map(slice, self._starts[:-1], self._starts[1:], strict=True))
        self._engine.progress.start("block matrix", int(np.diff(edges) @ (edges[-1] - edges[:-1])))
        for j, block in enumerate(self._blocks):
            if block.size:
                panel = self._engine.matmul(
                    points[edges[j] :], points[edges[j] : edges[j + 1]], block
                )
                for i in range(j, len(spans)):
                    part = self._blocks[i].T @ panel[edges[i] - edges[j] : edges[i + 1] - edges[j]]
                    matrix[spans[i], spans[j]], matrix[spans[j], spans[i]] = part, part.T
        return matrix

    def _centre_matrix(self) -> None:
        # The common mean is a unit combination of the subsets' means: project it out.
        self._mean_vector = unit = np.zeros(self.order)
        unit[self._starts[1:] - 1] = np.sqrt(
            [self.mean[members].sum() for members in self._members]
        )
        image = self._matrix @ unit
        image -= unit * (unit @ image / 2)
        self._matrix -= np.column_stack([unit, image]) @ np.vstack([image, unit])

    def _expand(self, vectors: Array) -> Array:
        """A times the vectors."""
        coefficients = np.empty((len(self.mean), vectors.shape[1]))
        for members, block, start in zip(self._members, self._blocks, self._starts, strict=False):
            coefficients[members] = block @ vectors[start : start + block.shape[1]]
        if self.center:
            coefficients -= np.outer(self.mean, coefficients.sum(axis=0))
        return coefficients

    def _reduce(self, products: Array) -> Array:
        """A' times the products: the transpose of `_expand`."""
        if self.center:
            products = products - self.mean @ products
        pairs = zip(self._members, self._blocks, strict=True)
        return np.vstack([block.T @ products[members] for members, block in pairs])


class Span(NamedTuple):
    """Orthonormal directions U in feature space, which span those of a block matrix."""

    blocks: BlockMatrix
    whitener: Array

    def coordinates(self, products: Array) -> Array:
        """U' v, for vectors v given by their products with the landmarks."""
        return self.whitener.T @ self.blocks._reduce(products)

    def coefficients(self, coordinates: Array) -> Array:
        """U times the coordinates, written on the landmarks."""
        return self.blocks._expand(self.whitener @ coordinates)

    def projected(self, products: Array) -> Array:
        """U U' v, written on the landmarks."""
        return self.coefficients(self.coordinates(products))

    def nearest_points(self, products: Array) -> tuple[Array, Array]:
        """Coefficients and squared norms of the points in reach that are nearest to some others.

        Those are given by their products with the landmarks; the reach is the mean plus the span.
        """
        steps = self.projected(products - self.blocks.mean_products[:, None])
        coefficients = self.blocks.mean[:, None] + steps
        return coefficients, np.einsum("ij,ij->j", coefficients, self.blocks.products(coefficients))


def _check_subsets_fit(sizes: list[int]) -> None:
    n_bytes = 24 * max(sizes) ** 2 + 8 * sum(size**2 for size in sizes)
    check_memory(n_bytes, f"Decomposing subsets of {max(sizes):,} rows", FEWER_LANDMARKS)


def _contribution_ranks(spectra: list[Eigenpairs], share: float, least_order: int) -> Array:
    """The paper's P_i: the fewest eigenvalues of each subset that reach the share of their sum."""
    ranks = np.zeros(len(spectra), np.intp)
    for i, (values, _) in enumerate(spectra):
        reached = np.cumsum(values)
        ranks[i] = np.count_nonzero(reached < share * reached[-1:]) + (len(values) > 0)
    if ranks.sum() < least_order:  # add the largest of the rest
        rest = [values[rank:] for (values, _), rank in zip(spectra, ranks, strict=True)]
        owners = np.repeat(np.arange(len(rest)), [len(values) for values in rest])
        added = np.argsort(-np.concatenate(rest), kind="stable")[: least_order - ranks.sum()]
        ranks += np.bincount(owners[added], minlength=len(ranks))
    return ranks
