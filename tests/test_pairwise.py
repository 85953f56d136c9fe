import os

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import KERNELS, centred, dense_gram, normal, precise_gram
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import pdist
from sklearn.metrics import pairwise as theirs

from kcpca import pairwise
from kcpca.pairwise import KernelOperator, estimate_gamma, gram, kernel_diagonal, kernel_matmul

X, Y, V = normal(30, 4), normal(20, 4, 1), normal(20, 3, 2)


def test_drop_ins():
    assert_allclose(pairwise.rbf_kernel(X, Y, 0.3), theirs.rbf_kernel(X, Y, 0.3))
    assert_allclose(
        pairwise.polynomial_kernel(X, Y, 2, 0.3, 4), theirs.polynomial_kernel(X, Y, 2, 0.3, 4)
    )


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "int64"])
def test_sparse_rows(kernel, form):
    dense = np.where(normal(60, 9) > 0.5, normal(60, 9, 1), 0)
    dense[[3, 59]] = 0
    rows = scipy.sparse.csr_array(dense).asformat(form.replace("int64", "csr"))
    if form == "int64":
        rows.indices, rows.indptr = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    K = precise_gram(dense, dense, kernel)
    for left, right in (rows, None), (rows, dense), (dense, rows):
        assert_allclose(gram(left, right, kernel=kernel), K, atol=1e-12)
        assert_allclose(kernel_matmul(left, right, dense, kernel=kernel), K @ dense, atol=1e-11)
    assert_allclose(kernel_diagonal(rows, kernel=kernel), K.diagonal(), atol=1e-12)


def test_sparse_rows_with_timestamps_and_a_billion_columns():
    dense = normal(40, 3) + np.array([1.7e9, 0, 0])
    rows = scipy.sparse.csr_array(dense)
    wide = scipy.sparse.csr_array((rows.data, rows.indices * 10**8, rows.indptr), (40, 10**9))
    assert_allclose(gram(wide, gamma=0.5), precise_gram(dense, dense, gamma=0.5), atol=1e-12)


def test_untidy_sparse_rows_are_summed_and_left_alone():
    rows = scipy.sparse.csr_array(([1.0, 2, 3, 4], [2, 0, 2, 1], [0, 3, 4]), (2, 3))
    assert_allclose(gram(rows), gram([[2, 0, 4], [0, 4, 0]]))
    assert_array_equal(rows.indices, [2, 0, 2, 1])
    rows.indices[0] = 7
    with pytest.raises(ValueError, match="ind"):
        gram(rows)


def test_callable_and_precomputed():
    def laplacian(x, y):
        return np.exp(-np.abs(x - y).sum() / 4)

    K = dense_gram(X, Y, "laplacian")
    assert_allclose(gram(X, Y, kernel=laplacian), K)
    assert_allclose(gram(X, kernel=laplacian), dense_gram(X, X, "laplacian"))
    assert_allclose(kernel_matmul(X, Y, V, kernel=laplacian), K @ V)
    assert_allclose(kernel_matmul(K, Y, V, kernel="precomputed"), K @ V)
    assert_allclose(KernelOperator(K, Y, kernel="precomputed").T @ X, K.T @ X)
    assert_allclose(kernel_diagonal(K[:20], kernel="precomputed"), K.diagonal())


def test_out_may_be_part_of_a_larger_array():
    whole = np.zeros((32, 25))
    out = whole[1:31, 2:22]
    assert gram(X, Y, out=out) is out
    assert_allclose(whole, np.pad(dense_gram(X, Y), [(1, 1), (2, 3)]))
    vector = np.full(30, np.nan)
    assert kernel_matmul(X, Y, V[:, 0], out=vector) is vector
    assert_allclose(vector, dense_gram(X, Y) @ V[:, 0])


@pytest.mark.skipif(os.name == "nt", reason="A file there has no holes, and would take 9 GB.")
def test_a_result_past_two_to_the_31_entries(tmp_path):
    """Its rows are spaced out in a file with holes, so that only the offsets are that large."""
    out = np.memmap(tmp_path / "K", np.float32, "w+", shape=(130, 2**24))[:, :130]
    rows = normal(130, 20).astype(np.float32)
    assert_allclose(gram(rows, out=out), dense_gram(rows, rows), atol=1e-5)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: gram([[np.nan]]), "X contains NaN"),
        (lambda: gram(X, np.full((9000, 4), -np.inf)), "Y contains infinity"),
        (lambda: gram(X * 1j), "Complex"),
        (lambda: gram([["a"]]), "string"),
        (lambda: gram(X[:0]), "0 sample"),
        (lambda: gram(X[0]), "2D"),
        (lambda: gram(np.ma.masked_less(X, 0)), "masked"),
        (lambda: gram(X, Y[:, :3]), "4 columns, but Y has 3"),
        (lambda: gram(X, kernel="gauss"), "kernel must be"),
        (lambda: gram(X, kernel="precomputed"), "one column for each"),
        (lambda: gram(X, kernel=lambda x, y: x * y), "one real number"),
        (lambda: gram(X, kernel=lambda x, y: np.nan), "returned NaN"),
        (lambda: gram(np.array([[2**53 + 1]]), kernel=np.dot), "below 2"),
        (lambda: gram(X, gamma=-1), "gamma"),
        (lambda: gram(X, gamma="variance"), "gamma"),
        (lambda: gram(X, n_jobs=0), "n_jobs"),
        (lambda: gram(X, kernel="poly", degree=2.5, coef0=0), "degree=2.5 is fractional"),
        (lambda: gram(X * 1e60, kernel="poly"), "overflows with degree"),
        (lambda: kernel_matmul(X * 1e200, Y * 1e200, V, kernel="linear"), "overflow"),
        (lambda: kernel_matmul(X, Y, V[:5]), "V has 5 rows"),
        (lambda: kernel_matmul(X, Y, V * np.nan), "V contains NaN"),
        (lambda: kernel_matmul(Y, None, V, out=V), "shares memory"),
        (lambda: gram(X, out=np.empty((30, 30), np.float32)), "dtype float64"),
        (lambda: gram(X, out=np.empty((30, 30), order="F")), "contiguous"),
        (lambda: gram(X, out=np.broadcast_to(0.0, (30, 30))), "read-only"),
        (lambda: gram(X, out=[]), "NumPy array"),
        (lambda: KernelOperator(X, Y, alpha=1), "square"),
        (lambda: estimate_gamma(X, "mean"), "rule"),
        (lambda: estimate_gamma(X * 1e200), "Rescale"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()


def test_a_matrix_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match=r"72,000\.0 GB.*kernel_matmul"):
        gram(np.zeros((3_000_000, 1)))


def test_operator():
    K = dense_gram(X, X)
    assert_allclose(KernelOperator(X, center=True, alpha=2) @ X, centred(K) @ X + 2 * X)
    assert_allclose(eigsh(KernelOperator(X), 3)[0], np.linalg.eigvalsh(K)[-3:])
    wide, K = KernelOperator(X, Y, center=True), centred(dense_gram(X, Y))
    assert_allclose(wide @ (V[:, 0] * 1j), K @ V[:, 0] * 1j)
    assert_allclose(wide.rmatvec(X[:, 0]), K.T @ X[:, 0])


def test_centred_operator_with_a_tiny_gamma():
    expected = 2e-12 * centred(X @ X.T) @ X
    assert_allclose(KernelOperator(X, center=True, gamma=1e-12) @ X, expected, rtol=1e-6)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_gamma_rules(convert):
    rows = convert(X + 1e6)
    assert_allclose(1 / estimate_gamma(rows), X.var(axis=0).sum())
    assert_allclose(1 / estimate_gamma(rows, "median"), np.median(pdist(X, "sqeuclidean")))
    assert_allclose(1 / estimate_gamma(rows, kernel="laplacian"), np.abs(X - X.mean(0)).sum() / 30)
    assert_allclose(
        1 / estimate_gamma(rows, "median", kernel="laplacian"), np.median(pdist(X, "cityblock"))
    )


@pytest.mark.parametrize("rule", ["variance", "median"])
def test_gamma_rules_with_weights_and_equal_rows(rule, rng):
    counts = rng.integers(4, size=30)
    repeated = estimate_gamma(np.repeat(X, counts, axis=0), rule)
    assert_allclose(estimate_gamma(X, rule, sample_weight=counts), repeated)
    assert estimate_gamma(np.full((300, 3), 0.1), rule) == 1


@pytest.mark.parametrize("kernel", ["linear", "cosine"])
@pytest.mark.parametrize("scale", [1, 1e160, 1e-160])
def test_long_products_of_linear_kernels_at_any_scale(kernel, scale):
    """Y' V alone would overflow or underflow."""
    X, V = normal(1500, 5), normal(1500, 2, 1)
    product = kernel_matmul(X / scale, X * scale, V * scale**0.99, kernel=kernel)
    assert_allclose(product / scale**0.99, dense_gram(X, X, kernel=kernel) @ V, atol=1e-10)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_variance_rule_with_an_offset_and_uneven_weights(convert, rng):
    X, weights = normal(700, 5) * (rng.random((700, 5)) < 0.3), rng.random(700) ** 30
    variance = np.cov(X.T, aweights=weights, ddof=0).trace()
    gamma = estimate_gamma(convert(X + 1e6 * np.eye(5)[1]), sample_weight=weights)
    assert gamma == pytest.approx(1 / variance, rel=1e-9)
