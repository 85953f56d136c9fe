import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import normal

from kcpca._eigen import Operator, block_krylov, whitener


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
    values, vectors, _ = block_krylov(operator, start, 6, 1e-9).first(6)
    assert_allclose(values, spectrum[:6])
    assert_allclose(matrix @ vectors, vectors * values, atol=1e-8)
    assert_allclose(vectors.T @ vectors, np.eye(6), atol=1e-12)


@pytest.mark.parametrize(("smallest", "rank"), [(0.5, 4), (-0.5, 3)])
def test_whitener_keeps_the_positive_directions(smallest, rank):
    matrix = with_spectrum([4, 3, 2, smallest])
    directions = whitener(matrix, 1e-14)
    assert_allclose(directions.T @ matrix @ directions, np.eye(rank), atol=1e-12)
