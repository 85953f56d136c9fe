from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from reference import normal
from scipy.sparse.csgraph import dijkstra

from kcpca._eigen import (
    Cholesky,
    Operator,
    block_krylov,
    leading_eigenpairs,
    smallest,
    smallest_eigenpairs,
    whitener,
)
from kcpca._eigen.lanczos import lanczos
from kcpca._eigen.recurrence import CompiledGraph
from kcpca._engine import Progress, costs
from kcpca._graph.geodesics import path_lengths


def with_spectrum(values):
    basis = np.linalg.qr(normal(len(values), len(values)))[0]
    return basis * values @ basis.T


@pytest.mark.parametrize(
    "spectrum",
    [np.linspace(1, -2, 400), np.repeat([3.0, 1, 0], [5, 3, 392]), 0.7 ** np.arange(20)],
    ids=["slow and indefinite", "repeated", "fills the space"],
)
def test_block_krylov(spectrum):
    matrix, start = with_spectrum(spectrum), normal(len(spectrum), 12, 1)
    operator = Operator(matrix.__matmul__, lambda _: 1e-14)
    values, vectors, *_ = block_krylov(operator, start, 6, lambda v: 1e-9 * abs(v)).first(6)
    assert_allclose(values, spectrum[:6])
    assert_allclose(matrix @ vectors, vectors * values, atol=1e-8)
    assert_allclose(vectors.T @ vectors, np.eye(6), atol=1e-12)


def test_a_rough_operator_leaves_no_trace():
    matrix, error, precise_passes = with_spectrum(0.9 ** np.arange(300)), normal(300, 300, 2), []
    precise = Operator(lambda v: precise_passes.append(v) or matrix @ v, lambda _: 1e-15)
    rough = Operator((matrix + 1e-7 * error).__matmul__, lambda _: 1e-7 * 300**0.5)
    values, vectors, images, _ = block_krylov(
        precise, normal(300, 8, 1), 4, lambda v: 1e-9 * v, rough
    ).first(4)
    assert_allclose(values, 0.9 ** np.arange(4), rtol=1e-13)
    assert_allclose(matrix @ vectors, vectors * values, atol=1e-9)
    assert_allclose(matrix @ vectors, images, atol=1e-9)
    assert len(precise_passes) <= 2


@pytest.mark.parametrize("order", [101, 258, 1027])
@pytest.mark.parametrize("decay", [0.5, 0.9, -0.9])
def test_lanczos_reads_the_lower_triangle(decay, order):
    spectrum = decay ** np.arange(order)
    matrix = with_spectrum(spectrum)
    values, vectors = lanczos(np.asfortranarray(np.where(np.tri(order), matrix, np.nan)), 3, None)
    assert_allclose(values, np.sort(spectrum)[:-4:-1])
    assert_allclose(matrix @ vectors, vectors * values, atol=1e-8)


@pytest.mark.parametrize("decay", np.linspace(0.2, 0.95, 16))
@pytest.mark.parametrize("repeats", [[2], [1, 2], [1, 1, 3], [200]])
def test_lanczos_never_drops_a_copy_of_an_eigenvalue(repeats, decay):
    spectrum = np.repeat(decay ** np.arange(200), repeats + [1] * (200 - len(repeats)))[:200]
    values, vectors = leading_eigenpairs(with_spectrum(spectrum), 4)
    assert_allclose(values, spectrum[:4])
    assert_allclose(vectors.T @ vectors, np.eye(4), atol=1e-12)


@pytest.mark.parametrize(("least", "rank"), [(0.5, 4), (-0.5, 3)])
def test_whitener_keeps_the_positive_directions(least, rank):
    matrix = with_spectrum([4, 3, 2, least])
    directions = whitener(matrix, 1e-14)
    assert_allclose(directions.T @ matrix @ directions, np.eye(rank), atol=1e-12)


def grid_laplacian(*sides):
    """With its eigenvalues, which are known in closed form."""
    matrix, values = scipy.sparse.csr_array((1, 1)), np.zeros(1)
    for n in sides:
        steps = scipy.sparse.eye_array(n - 1, n) - scipy.sparse.eye_array(n - 1, n, k=1)
        matrix = scipy.sparse.kronsum(matrix, steps.T @ steps, "csr")
        values = np.add.outer(values, 4 * np.sin(np.pi * np.arange(n) / n / 2) ** 2).ravel()
    order = np.random.default_rng(0).permutation(len(values))
    return scipy.sparse.csr_array(matrix[order][:, order]), np.sort(values)


@pytest.mark.parametrize("sides", [(1,), (170,), (50, 61), (2,) * 11])
@pytest.mark.parametrize("width", [1, 9])
def test_the_sparse_factor_solves(width, sides):
    matrix = grid_laplacian(*sides)[0]
    matrix = scipy.sparse.block_diag([matrix, matrix[:40, :40]], "csr")
    cholesky, columns = Cholesky(matrix, None), normal(matrix.shape[0], width)
    cholesky.factor(0.01, Progress())
    solution = cholesky.solve(columns)
    assert_allclose(matrix @ solution + 0.01 * solution, columns, atol=1e-10)


@pytest.mark.parametrize("sides", [(9, 9), (3000,), (60, 60), (2,) * 10, (4, 5, 6, 7)])
@pytest.mark.parametrize("squared", [False, True])
def test_the_smallest_eigenpairs(squared, sides):
    matrix, spectrum = grid_laplacian(*sides)
    matrix, spectrum = (matrix @ matrix, spectrum**2) if squared else (matrix, spectrum)
    constant = np.full((len(spectrum), 1), len(spectrum) ** -0.5)
    values, vectors = smallest_eigenpairs(matrix, constant, 5, 1e-7, None, Progress())
    assert_allclose(values, spectrum[1:6], rtol=1e-8, atol=1e-15)
    assert_allclose(matrix @ vectors, vectors * values, atol=1e-7)
    assert_allclose(vectors.T @ np.hstack([vectors, constant]), np.eye(5, 6), atol=1e-10)


@pytest.mark.parametrize(("sides", "needs_float64"), [((40, 3, 3), False), ((5000,), True)])
def test_the_filter_works_in_float32_and_reaches_float64s_digits(sides, needs_float64, monkeypatch):
    class Watched(CompiledGraph):
        def recur(self, block, factors, *others):
            dtypes.update([block.dtype.name] * (len(factors) > 1))
            return super().recur(block, factors, *others)

    monkeypatch.setattr("kcpca._eigen.chebyshev.CompiledGraph", Watched)
    monkeypatch.setattr(costs, "may_factor", lambda *_: False)
    (matrix, spectrum), dtypes = grid_laplacian(*sides), set()
    constant = np.full((len(spectrum), 1), len(spectrum) ** -0.5)
    values, vectors = smallest_eigenpairs(matrix * 1e60, constant, 3, 1e-9, None, Progress())
    assert dtypes == {"float32", *["float64"] * needs_float64}
    assert_allclose(values / 1e60, spectrum[1:4], rtol=1e-9)
    assert_allclose(matrix @ vectors, vectors * spectrum[1:4], atol=1e-10)


@pytest.mark.parametrize(("n_copies", "count"), [(1, 2), (1, 100), (3, 30), (12, 30)])
def test_lanczos_hands_over_if_an_eigenvalue_fills_its_block(n_copies, count, monkeypatch):
    monkeypatch.setattr(costs, "may_factor", lambda *_: True)
    monkeypatch.setattr(costs, "prefers_factor", lambda *_: True)
    monkeypatch.setattr(smallest, "block_krylov", krylov := mock.Mock(wraps=block_krylov))
    piece, spectrum = grid_laplacian(43 // n_copies + 4, 17)
    matrix = scipy.sparse.csr_array(scipy.sparse.block_diag([piece] * n_copies))
    known = np.kron(np.eye(n_copies), np.full((len(spectrum), 1), len(spectrum) ** -0.5))
    values, vectors = smallest_eigenpairs(matrix, known, count, 1e-7, None, Progress())
    assert krylov.called == (n_copies > 8)
    assert_allclose(values, np.repeat(spectrum[1:], n_copies)[:count], rtol=1e-9)
    assert_allclose(matrix @ vectors, vectors * values, atol=1e-8)


@pytest.mark.parametrize("weight", [1e-6, 1e-12, 1e-20])
def test_two_paths_that_are_barely_joined(weight):
    steps = scipy.sparse.eye_array(1999, 2000) - scipy.sparse.eye_array(1999, 2000, k=1)
    weights = scipy.sparse.diags_array(np.where(np.arange(1999) == 999, weight, 1))
    matrix, constant = (steps.T @ weights @ steps).tocsr(), np.full((2000, 1), 2000**-0.5)
    values, vectors = smallest_eigenpairs(matrix, constant, 3, 1e-6, None, Progress())
    assert_allclose(
        values, [0, *[4 * np.sin(np.pi / 2000) ** 2] * 2], atol=5 * weight / 1000 + 1e-9
    )
    assert_allclose(np.abs(vectors[:, 0]), 2000**-0.5, rtol=1e-3)


def test_shortest_paths_in_lanes():
    lengths = abs(scipy.sparse.triu(grid_laplacian(20, 17)[0], 1, "csr"))
    lengths.data *= np.random.default_rng(0).random(lengths.nnz) ** 4
    sources, out = np.arange(0, 340, 5), np.empty((68, 340))
    path_lengths(lengths + lengths.T, sources, out, None, Progress())
    assert_allclose(out, dijkstra(lengths, False, sources), rtol=1e-13)
