"""Both kernel PCAs on kernel matrices with structure, against the dense definition."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from reference import (
    assert_same_but_for_signs,
    centred,
    dense_gram,
    dense_kpca,
    leading_eigenvalues,
    normal,
    true_error,
    words,
)
from routes import looking_hard, shortcuts_taken, taking
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from kcpca import KCKPCA, KernelKMeans, KernelPCA, SpectralEmbedding
from kcpca._engine import Engine, TensorFeatures, costs, narrow
from kcpca._kpca import growth, scatter

TEXT = words(2500, 700, 6)


@pytest.fixture
def iterating(monkeypatch):
    monkeypatch.setattr(costs, "DENSE_ROWS", 0)
    monkeypatch.setattr(costs, "DENSE_AFFINITY_ROWS", 0)
    monkeypatch.setattr(costs, "stored_product_cost", lambda *_: np.inf)
    with looking_hard():
        yield


def clumps(n_rows):
    sizes = np.geomspace(1, 3, 12)
    labels = np.random.default_rng(0).choice(12, n_rows, p=sizes / sizes.sum())
    return 5 * normal(12, 5, 1)[labels] + normal(n_rows, 5) / 2


STRUCTURED = {
    "Grid": (normal(1200, 3) * [1.5, 1, 0.5], {"kernel": "rbf", "gamma": 0.3}),
    "LowRank": (normal(1200, 4) * [4, 3, 2, 1], {"kernel": "poly"}),
    "NearBlocks": (clumps(1200), {"kernel": "rbf", "gamma": 1}),
    "SharedColumns": (TEXT[:1200], {"kernel": "rbf", "gamma": 0.2}),
}


def as_dense(X):
    return X.toarray() if scipy.sparse.issparse(X) else X


@pytest.mark.parametrize("route", STRUCTURED)
def test_kernel_pca_is_as_exact_by_a_short_cut(route, iterating, monkeypatch):
    monkeypatch.setattr(narrow, "BLOCK_ROWS", 64)
    X, kernel = STRUCTURED[route]
    weights = np.arange(1200) % 3
    with shortcuts_taken() as taken:
        model = KernelPCA(4, **kernel).fit(X, sample_weight=weights)
    assert set(taken) == {route}
    rows = np.repeat(as_dense(X), weights, axis=0)
    values, vectors = dense_kpca(dense_gram(rows, rows, **kernel), 4)
    assert_allclose(model.eigenvalues_, values, rtol=0, atol=1e-9 * values[0])
    assert_same_but_for_signs(model.transform(rows) / np.sqrt(values), vectors, 1e-7)


def with_strays(X):
    X = X.copy()
    X[:3], X[3:5, 0] = X[:3] + 12, 1e100
    return X


ON_A_LATTICE = {
    "three columns": (normal(1200, 3) * [1.5, 1, 0.5], 0.1),
    "one column, far from zero": (1e4 + normal(1200, 1), 3),
    "strays": (with_strays(normal(1200, 2)), 0.4),
    "a gamma for each column": (normal(1200, 3), [0.5, 0, 0.1]),
    "equal eigenvalues": (np.indices((11, 11, 11)).reshape(3, -1).T / 5, 0.5),
}


@pytest.mark.parametrize("case", ON_A_LATTICE)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_lattice_leaves_one_pass_over_the_rows(case, is_weighted, iterating, monkeypatch):
    monkeypatch.setattr(costs, "prefers_lattice", lambda *_: True)
    X, gamma = ON_A_LATTICE[case]
    weights = 1 + is_weighted * np.arange(len(X)) % 3
    with shortcuts_taken() as taken:
        model = KernelPCA(4, kernel="rbf", gamma=gamma).fit(X, sample_weight=weights)
    assert taken == ["Grid"]
    rows = np.repeat(X, weights, axis=0)
    K = centred(np.exp(-((rows[:, None] - rows) ** 2 * gamma).sum(axis=2)))
    values, Z = leading_eigenvalues(K, 4), model.transform(rows)
    assert_allclose(model.eigenvalues_, values, rtol=1e-10)
    assert_allclose(K @ Z / values, Z, atol=1e-8)
    assert_allclose(Z.T @ Z, np.diag(values), atol=1e-8 * values[0])


def test_a_wrong_lattice_is_corrected_on_the_rows(iterating, monkeypatch):
    monkeypatch.setattr(costs, "prefers_lattice", lambda *_: True)
    X, make = normal(1200, 2) * [2, 1], TensorFeatures.of
    monkeypatch.setattr(TensorFeatures, "of", lambda e, x, *rest: make(e, 1.001 * x, *rest))
    with shortcuts_taken() as taken:
        model = KernelPCA(4, kernel="rbf", gamma=0.3).fit(X)
    assert len(taken) > 1
    values, vectors = dense_kpca(dense_gram(X, X, gamma=0.3), 4)
    assert_allclose(model.eigenvalues_, values, rtol=1e-10)
    assert_same_but_for_signs(model.eigenvectors_, vectors, 1e-7)


@pytest.mark.parametrize("route", STRUCTURED)
def test_k_means_gives_the_same_by_a_short_cut(route, monkeypatch):
    monkeypatch.setattr(narrow, "BLOCK_ROWS", 64)
    X, kernel = STRUCTURED[route]
    model = KernelKMeans(3, n_init=1, random_state=0, **kernel)
    with looking_hard(), shortcuts_taken() as taken:
        inertia = model.fit(X).inertia_
    assert route in taken
    monkeypatch.setattr(costs, "FEWEST_FOR_A_SHORTCUT", np.inf)
    assert inertia == pytest.approx(model.fit(X).inertia_, rel=1e-4)


@pytest.mark.parametrize("route", ["Grid", "SharedColumns"])
def test_an_embedding_by_a_short_cut(route, iterating):
    X, kernel = STRUCTURED[route]
    with shortcuts_taken() as taken:
        Z = SpectralEmbedding(affinity="rbf", gamma=kernel["gamma"]).fit_transform(X)
    assert set(taken) == {route}
    K = dense_gram(as_dense(X), as_dense(X), **kernel)
    assert_same_but_for_signs(Z, SpectralEmbedding(affinity="precomputed").fit_transform(K), 1e-6)


def test_a_tight_tol_on_few_columns_keeps_few_landmarks(iterating, monkeypatch):
    monkeypatch.setattr(costs, "grid_cost", lambda *_: 1)
    monkeypatch.setattr(growth, "MOST_EXACT_WORK", 1e6)
    X = normal(2400, 2) * [1, 0.5]
    with taking("exact"), shortcuts_taken() as taken:
        model = KCKPCA(4, gamma=0.5, tol=1e-8, random_state=0).fit(X)
    assert "Grid" in taken
    assert model.n_landmarks_ < 300
    K = centred(dense_gram(X, X, gamma=0.5))
    Z = model.transform(X)
    assert true_error(K, Z) <= 1e-8
    assert model.approximation_error_ <= 1e-8
    assert_allclose(-model.score_samples(X), K.diagonal() - (Z**2).sum(axis=1), atol=1e-6)


def test_a_narrow_kernel_is_solved_beyond_the_plain_limit(iterating, monkeypatch):
    monkeypatch.setattr(narrow, "BLOCK_ROWS", 64)
    monkeypatch.setattr(growth, "MOST_EXACT_WORK", 1e8)
    monkeypatch.setattr("kcpca._kpca.methods.NARROW_LANDMARKS", 0)
    monkeypatch.setattr("kcpca._kpca.truncation.NARROW_MEAN", 0.01)
    X = clumps(2600)
    with taking("exact"), shortcuts_taken() as taken:
        Z = (model := KCKPCA(4, gamma=6, random_state=0)).fit_transform(X)
    assert "NearBlocks" in taken
    K = centred(dense_gram(X, X, gamma=6))
    assert true_error(K, Z) <= 0.01
    assert_allclose(model.eigenvalues_, leading_eigenvalues(K, 4), rtol=0.05)


def test_a_short_cut_that_leaves_out_too_much_is_tightened(iterating, monkeypatch):
    monkeypatch.setattr(narrow, "BLOCK_ROWS", 64)
    monkeypatch.setattr(narrow, "_level_for", lambda allowed, *_: np.array(min(allowed * 1e6, 0.9)))
    X, tolerances, find = normal(1500, 5) * [9, 1, 0.1, 0.1, 0.1], [], narrow.NearBlocks.of
    monkeypatch.setattr(costs, "most_skeleton", lambda *_: 0)
    monkeypatch.setattr(
        narrow.NearBlocks, "of", lambda *a: tolerances.append(a[0].tolerance) or find(*a)
    )
    Z = KCKPCA(3, gamma=1, tol=1e-3, n_landmarks="all").fit_transform(X)
    assert len(set(tolerances) - {None}) > 1
    assert true_error(centred(dense_gram(X, X, gamma=1)), Z) <= 1e-3


@pytest.mark.parametrize("kernel", ["linear", "cosine"])
@pytest.mark.parametrize("kind", [KernelPCA, KCKPCA])
def test_a_linear_model_of_text_is_its_axes(kind, kernel):
    X = (
        scipy.sparse.hstack([TEXT, 1e3 + normal(2500, 1) / 9], "csr")
        if kernel == "linear"
        else TEXT
    )
    rows = normalize(X.toarray()) if kernel == "cosine" else X.toarray()
    model, pca = kind(12, kernel=kernel), PCA(12, svd_solver="full").fit(rows)
    assert_same_but_for_signs(Z := model.fit_transform(X), pca.transform(rows), 1e-4)
    assert_allclose(model.explained_variance_ratio_, pca.explained_variance_ratio_, rtol=1e-8)
    assert model._expansion.points.shape == (13, X.shape[1])
    for new in X[:1], X[:50], X[:50].toarray():
        assert_allclose(
            pickle.loads(pickle.dumps(model)).transform(new), Z[: new.shape[0]], atol=1e-9
        )
    if kind is KCKPCA:
        back = pca.inverse_transform(pca.transform(rows[:9]))
        assert_allclose(model.inverse_transform(Z[:9]), back, atol=1e-4)
        assert_allclose(model.compress().transform(X[:9]), Z[:9], atol=1e-9)


@pytest.mark.parametrize("shape", [(2100, 600), (2100, 2600)], ids=["columns", "rows"])
def test_a_flat_spectrum_is_solved_by_restarts_on_the_shorter_side(shape, monkeypatch):
    X, weights = scipy.sparse.random_array(shape, density=0.02, rng=0), 1 + np.arange(2100) % 2
    orders, solve = [], scatter.block_lanczos

    def spy(operator, start, *rest):
        orders.append(len(start))
        assert not solve(operator, start, *rest[:-1]).is_converged
        return solve(operator, start, *rest)

    monkeypatch.setattr(scatter, "block_lanczos", spy)
    monkeypatch.delattr(scatter, "block_krylov")
    model = KernelPCA(5).fit(X, sample_weight=weights)
    assert orders == [min(shape)]
    rows = np.repeat(X.toarray(), weights, axis=0)
    pca = PCA(5, svd_solver="arpack", random_state=0).fit(rows)
    assert_allclose(model.eigenvalues_, pca.singular_values_**2, rtol=1e-10)
    assert_same_but_for_signs(model.transform(X), pca.transform(X.toarray()), 1e-6)


@pytest.mark.parametrize("kind", [KernelPCA, KCKPCA])
@pytest.mark.parametrize("n_weighted", [1, 3, 100, 2400])
def test_text_without_weight_keeps_its_scores(kind, n_weighted):
    weights, model = np.arange(2500) >= 2500 - n_weighted, kind(2, kernel="linear")
    Z = model.fit_transform(TEXT, sample_weight=weights)
    rows = TEXT.toarray() - TEXT[weights].mean(axis=0)
    axes = np.linalg.svd(rows[weights], full_matrices=False)[2][: min(2, n_weighted - 1)]
    assert len(Z) == 2500
    assert not Z[:, len(axes) :].any()
    assert_allclose(np.abs(Z[:, : len(axes)]), np.abs(rows @ axes.T), atol=1e-4)


@pytest.mark.parametrize("kind", [KernelPCA, KCKPCA])
@pytest.mark.parametrize("n_varying", [0, 3, 70])
def test_wide_sparse_rows_of_which_few_columns_vary(kind, n_varying):
    varying = np.outer(np.arange(2100) % 5 + 1, 1 + np.arange(n_varying))
    X = scipy.sparse.csr_array(np.hstack([np.ones((2100, 400)), varying, np.zeros((2100, 900))]))
    model = kind(3, kernel="linear").fit(X)
    assert_allclose(model.eigenvalues_, [2100 * varying.var(axis=0).sum(), 0, 0], rtol=1e-9)


def test_repeated_eigenvalues_and_unused_columns_of_text():
    X = scipy.sparse.csr_array((np.ones(3000), np.arange(3000) % 600 * 50, np.arange(3001)))
    model = KernelPCA(12).fit(X)
    assert_allclose(model.eigenvalues_, 5)
    assert_allclose(model.eigenvectors_.T @ model.eigenvectors_, np.eye(12), atol=1e-9)


@pytest.mark.parametrize("kernel", ["linear", "cosine"])
def test_a_stream_cannot_go_on_from_axes(kernel):
    """They have lost the directions that new rows might bring to the front."""
    model = KCKPCA(3, kernel=kernel).fit(TEXT)
    before = model.transform(TEXT[:5])
    with pytest.raises(ValueError, match="from the first batch"):
        model.partial_fit(TEXT[:500])
    assert_allclose(model.transform(TEXT[:5]), before, rtol=0)


@pytest.mark.parametrize(
    ("shift", "kernel"), [(0, {"kernel": "rbf", "gamma": 1e-7}), (30, {"kernel": "poly"})]
)
def test_tiny_components_still_take_a_short_cut(shift, kernel, iterating, monkeypatch):
    X = normal(1200, 2) * [2, 1] + shift
    with shortcuts_taken() as taken:
        model = KernelPCA(4, **kernel).fit(X)
    assert set(taken) == {"LowRank"}
    monkeypatch.setattr(costs, "FEWEST_FOR_A_SHORTCUT", np.inf)
    plain = KernelPCA(4, **kernel).fit(X)
    assert_allclose(model.eigenvalues_, plain.eigenvalues_, rtol=1e-5)
    assert_allclose(model.eigenvectors_, plain.eigenvectors_, atol=1e-6)


@pytest.mark.parametrize("n_rows", [3000, 70_000])
def test_narrow_sparse_rows_give_what_dense_ones_do(n_rows):
    X = words(n_rows, 12, 3)
    sparse, dense = (KCKPCA(3, random_state=0).fit(rows) for rows in (X, X.toarray()))
    assert_allclose(sparse.landmarks_.toarray(), dense.landmarks_)
    assert_allclose(sparse.transform(X[:99]), dense.transform(X[:99]), atol=1e-5)


@pytest.mark.parametrize(("n_rows", "fall", "is_in_float32"), [(900, 1, True), (900, 0.05, False)])
@pytest.mark.parametrize("most_dense", [0, 5000])
def test_float32_rows_are_solved_in_float32(n_rows, fall, is_in_float32, most_dense, monkeypatch):
    monkeypatch.setattr(costs, "DENSE_ROWS", most_dense)
    X = (normal(n_rows, 4) * fall ** np.arange(4) * [4, 3, 2, 1] @ normal(4, 300, 1)).astype("f")
    precisions, gram = [], Engine.gram

    def spy(engine, x, y, *rest):
        precisions.extend([engine.float32] * (x is y and len(x) == n_rows))
        return gram(engine, x, y, *rest)

    monkeypatch.setattr(Engine, "gram", spy)
    model = KernelPCA(3 if is_in_float32 else 9, kernel="rbf", gamma=1e-5).fit(X)
    assert precisions[-1] == is_in_float32
    values, vectors = dense_kpca(dense_gram(X, X, gamma=1e-5), 3)
    assert_allclose(model.eigenvalues_[:3], values, rtol=1e-5)
    assert_same_but_for_signs(model.eigenvectors_[:, :3], vectors, 1e-5)
