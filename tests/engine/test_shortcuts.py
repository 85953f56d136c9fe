"""Products that use the structure in K, against the dense definition."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import ALL_KERNELS, dense_gram, in_domain, normal, words
from routes import looking_hard, shortcuts_taken

from kcpca._engine import Engine, Kernel
from kcpca.pairwise import KernelOperator, gram, kernel_diagonal, kernel_matmul

SPLITTING = ["rbf", "laplacian", "chi2", "poly", "sigmoid", "tanimoto"]


def assert_product(product, K, V, bound=1e-12):
    """As close as it would be if each value were within the bound."""
    allowed = bound * max(1, np.abs(K).max()) * np.abs(V).sum(axis=0)
    assert (np.abs(product - K @ V) <= allowed).all()


@settings(max_examples=40)
@given(
    kernel=st.sampled_from(ALL_KERNELS),
    n_rows=st.integers(1, 300),
    n_columns=st.sampled_from([30, 400, 900]),
    n_words=st.sampled_from([2, 9, 70]),
    gamma=st.sampled_from([1e-3, 0.2, "each"]),
    seed=st.integers(0, 9),
)
def test_any_kernel_on_sparse_rows(kernel, n_rows, n_columns, n_words, gamma, seed):
    X, Y = (in_domain(words(n, n_columns, n_words, seed + n), kernel) for n in (n_rows, 90))
    gamma = np.arange(n_columns) % 3 / 9 if gamma == "each" else gamma
    given = {"kernel": kernel, "gamma": gamma}
    own, K = (dense_gram(X.toarray(), rows.toarray(), **given) for rows in (X, Y))
    V, bound = normal(n_rows, 3), 1e-12 * max(1, np.abs(own).max(), np.abs(K).max())
    assert_allclose(gram(X, **given), own, rtol=0, atol=bound)
    assert_allclose(gram(X, Y, **given), K, rtol=0, atol=bound)
    assert_allclose(gram(X, Y.toarray(), **given), K, rtol=0, atol=bound)
    assert_allclose(kernel_diagonal(X, **given), own.diagonal(), rtol=0, atol=bound)
    with looking_hard():
        assert_product(kernel_matmul(X, None, V, **given), own, V)
        assert_product(kernel_matmul(Y, X, V, **given), K.T, V)


@pytest.mark.parametrize("n_words", [3, 150])
@pytest.mark.parametrize("kernel", SPLITTING)
def test_sparse_rows_cost_what_they_share(kernel, n_words):
    X, V = in_domain(words(460, 1000, n_words), kernel), normal(460, 11)
    K = dense_gram(X.toarray(), X.toarray(), kernel, 0.05)
    with shortcuts_taken() as taken:
        products = [kernel_matmul(X, None, V, kernel=kernel, gamma=0.05, n_jobs=n) for n in (1, 2)]
    assert taken == ["SharedColumns"] * 2
    assert_product(products[0], K, V)
    assert_array_equal(*products)


def test_columns_beyond_counting_cost_nothing():
    X, V = words(600, 500, 3), normal(600, 2)
    hashed = scipy.sparse.csr_array((X.data, X.indices * np.int64(10**9), X.indptr), (600, 10**12))
    K = dense_gram(X.toarray(), X.toarray(), gamma=0.1)
    assert_product(kernel_matmul(hashed, None, V, gamma=0.1), K, V)
    assert_allclose(gram(hashed[:9], hashed[5:], gamma=0.1), K[:9, 5:], atol=1e-14)


@pytest.mark.parametrize("name", ["rbf", "poly", "sigmoid"])
def test_sparse_rows_without_the_constant(name):
    X, V = words(460, 1000, 3), normal(460, 2)
    engine = Engine(Kernel(name, 1e-9, drop_constant=True))
    with shortcuts_taken() as taken:
        product = engine.matmul(X, X, V)
    assert taken == ["SharedColumns"]
    expected = engine.gram(X.toarray(), X.toarray()) @ V
    assert_allclose(product, expected, rtol=0, atol=1e-12 * np.abs(expected).max())


def test_narrow_sparse_rows_take_the_dense_tile_by_blocks(monkeypatch):
    monkeypatch.setattr("kcpca._engine.strips.STRIP_VALUES", 4000)
    monkeypatch.setattr("kcpca._engine.strips.strips", None)
    X, Y, V = words(700, 40, 5), words(300, 40, 5, 1), normal(300, 2)
    K = dense_gram(X.toarray(), Y.toarray())
    assert_allclose(gram(X, Y), K, rtol=0, atol=1e-12)
    assert_product(kernel_matmul(X, Y, V), K, V)


def few_columns(kind, n_rows, seed, route="LowRank"):
    """For a skeleton, they lie in a plane among more columns than a grid takes."""
    X = normal(n_rows, 2, seed)
    X = X if route == "Grid" else X @ [[0.6, 0, 0.8, 0], [0, 0.6, 0, 0.8]]
    if kind == "strays":
        X[::500] *= 40
    if kind == "far":
        X = (X * 1024).round() / 1024 + 1e9 if route == "Grid" else X + 1e4
    if kind == "one off the plane":
        X = np.column_stack([X, 1e-3 * (np.arange(n_rows) == 1234)])
    return X if kind != "ties" else X[np.arange(n_rows) % 300]


@pytest.mark.parametrize("kind", ["plain", "strays", "far", "one off the plane", "ties"])
@pytest.mark.parametrize("gamma", [1e-3, 0.2])
@pytest.mark.parametrize("route", ["Grid", "LowRank"])
def test_few_columns(route, kind, gamma):
    X, Y = few_columns(kind, 3000, 0, route), few_columns(kind, 2000, 1, route)
    V = np.column_stack([normal(3000, 2), np.ones(3000), np.arange(3000) == 1234])
    with looking_hard(), shortcuts_taken() as taken:
        own, across = (kernel_matmul(rows, X, V, gamma=gamma) for rows in (X, Y))
    assert taken == [route] * 2
    assert_product(own, K := dense_gram(X, X, gamma=gamma), V)
    assert_product(across, dense_gram(Y, X, gamma=gamma), V)
    assert_allclose(own[:, 2], K.sum(axis=1), rtol=1e-8)


@settings(max_examples=15)
@given(
    n_columns=st.integers(1, 3),
    gammas=st.lists(st.sampled_from([0, 1e-8, 0.1, 1]), min_size=3, max_size=3),
    width=st.sampled_from([1, 5, 30]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_any_grid(n_columns, gammas, width, dtype):
    X, Y, V = (normal(*shape, 3).astype(dtype) / 2 for shape in [(300, 3), (900, 3), (900, width)])
    X, Y, gamma = X[:, :n_columns] + 1, Y[:, :n_columns], np.array(gammas[:n_columns])
    with looking_hard(), shortcuts_taken() as taken:
        products = [kernel_matmul(X, Y, V, gamma=gamma, n_jobs=n) for n in (1, 2)]
    assert taken == ["Grid"] * 2
    assert products[0].dtype == dtype
    bound = 1e-12 if dtype == np.float64 else 1e-5
    assert_product(products[0], dense_gram(X, Y, gamma=gamma), V, bound)
    assert_array_equal(*products)


@pytest.mark.parametrize(
    ("X", "route"),
    [(normal(2000, 3), "Grid"), (few_columns("plain", 2000, 0), "LowRank")],
    ids=["grid", "low rank"],
)
def test_each_value_keeps_the_manuals_bound(X, route):
    with looking_hard(), shortcuts_taken() as taken:
        values = kernel_matmul(X, None, np.eye(2000)[:, ::40], gamma=0.3)
    assert taken == [route]
    assert_allclose(values, dense_gram(X, X[::40], gamma=0.3), rtol=0, atol=1e-12)


def test_a_polynomial_has_a_finite_rank():
    X, V = normal(3000, 9) * np.geomspace(0.1, 10, 3000)[:, None], normal(3000, 2)
    with looking_hard(), shortcuts_taken() as taken:
        product = KernelOperator(X, kernel="poly") @ V
    assert taken == ["LowRank"]
    assert_product(product, dense_gram(X, X, "poly"), V)


@pytest.mark.parametrize("kind", ["strays", "one off the plane"])
def test_screening_in_groups_finds_the_rows_that_the_skeleton_lacks(kind, monkeypatch):
    monkeypatch.setattr("kcpca._engine.low_rank.SCOUTING_RANK", 1)
    X, V = few_columns(kind, 3000, 0), np.eye(3000)[:, [0, 1234, 2500]]
    with looking_hard(), shortcuts_taken() as taken:
        product = Engine(Kernel("rbf", 0.5), tolerance=1e-11).matmul(X, X, V)
    assert taken == ["LowRank"]
    assert_product(product, dense_gram(X, X, gamma=0.5), V, 1e-9)


def clumps(n_rows, seed):
    centres = 12 * normal(9, 6)[np.random.default_rng(seed).integers(9, size=n_rows)]
    return centres * [1, 1, 1, 0, 0, 0] + normal(n_rows, 6, seed + 1)


@pytest.mark.parametrize("gamma", [2, np.linspace(1, 3, 6)], ids=["one", "each"])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "matern32"])
def test_a_narrow_kernel_skips_far_blocks(kernel, gamma, monkeypatch):
    monkeypatch.setattr("kcpca._engine.narrow.BLOCK_ROWS", 64)
    X, Y = clumps(1500, 0), clumps(900, 5)
    V = np.column_stack([normal(1500, 2), np.ones(1500)])
    given = {"kernel": kernel, "gamma": gamma * (1 if kernel == "rbf" else 4)}
    with looking_hard(), shortcuts_taken() as taken:
        own, across = (kernel_matmul(rows, X, V, **given) for rows in (X, Y))
    assert taken == ["NearBlocks"] * 2
    assert_product(own, dense_gram(X, X, **given), V)
    assert_product(across, K := dense_gram(Y, X, **given), V)
    assert_allclose(across[:, 2], K.sum(axis=1), rtol=1e-9)


@pytest.mark.parametrize(
    ("X", "gamma", "route"),
    [
        (few_columns("strays", 3000, 0) / 9, 9, "LowRank"),
        (few_columns("strays", 3000, 0, "Grid") / 9, 9, "Grid"),
        (clumps(3000, 0), 2, "NearBlocks"),
        (
            scipy.sparse.vstack([words(460, 1000, 3), 0 * words(1, 1000, 3)], "csr"),
            9,
            "SharedColumns",
        ),
    ],
    ids=["low rank", "grid", "narrow", "sparse"],
)
def test_tiny_degrees_keep_their_digits(X, gamma, route):
    engine, ones = Engine(Kernel("rbf", gamma), skips_diagonal=True), np.ones((X.shape[0], 1))
    with looking_hard(), shortcuts_taken() as taken:
        degrees = engine.matmul(X, X, ones)
    assert taken == [route]
    rows = X.toarray() if scipy.sparse.issparse(X) else X
    K = dense_gram(rows, rows, gamma=gamma)
    np.fill_diagonal(K, 0)
    assert_allclose(degrees, K @ ones, rtol=1e-8, atol=1e-300)


@pytest.mark.parametrize(
    ("X", "route"),
    [(normal(3000, 2), "Grid"), (clumps(3000, 0), "NearBlocks")],
    ids=["few", "narrow"],
)
def test_the_density_of_one_class_keeps_its_digits_far_from_it(X, route):
    members = 1.0 * (X[:, 0] > np.quantile(X[:, 0], 0.93))
    with looking_hard(), shortcuts_taken() as taken:
        densities = kernel_matmul(X, None, members, gamma=4)
    assert taken == [route]
    assert_allclose(densities, dense_gram(X, X, gamma=4) @ members, rtol=1e-3, atol=1e-290)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "matern52"])
def test_rows_without_structure_take_no_short_cut(kernel):
    X = normal(3000, 30)
    with looking_hard(), shortcuts_taken() as taken:
        kernel_matmul(X, None, X[:, :2], kernel=kernel)
    assert taken == []
