import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import normal

from kcpca._eigen import Operator, block_krylov, leading_eigenpairs, whitener
from kcpca._eigen.lanczos import lanczos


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


@pytest.mark.parametrize(("smallest", "rank"), [(0.5, 4), (-0.5, 3)])
def test_whitener_keeps_the_positive_directions(smallest, rank):
    matrix = with_spectrum([4, 3, 2, smallest])
    directions = whitener(matrix, 1e-14)
    assert_allclose(directions.T @ matrix @ directions, np.eye(rank), atol=1e-12)
