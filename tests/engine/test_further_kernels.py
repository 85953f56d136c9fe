"""Matérn, chi2 and Tanimoto kernels, a gamma for each column, and functions of blocks."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_same_but_for_signs, dense_gram, dense_kpca, normal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics.pairwise import additive_chi2_kernel, chi2_kernel

import kcpca
from kcpca import KCKPCA, KernelKMeans, KernelPCA
from kcpca.pairwise import blockwise, estimate_gamma, gram, kernel_diagonal, kernel_matmul

X = np.abs(normal(150, 4) * [3, 2, 1, 1])
GAMMAS = np.array([0.1, 0.5, 0, 0.02])
KERNELS = [
    *({"kernel": name, "gamma": 0.3} for name in ("matern12", "matern32", "matern52", "chi2")),
    {"kernel": "tanimoto"},
    {"kernel": "rbf", "gamma": GAMMAS},
    {"kernel": "chi2", "gamma": GAMMAS},
]
each_kernel = pytest.mark.parametrize("given", KERNELS, ids=lambda given: given["kernel"])


def scaled_products(A, B, scale=1):
    return scale * A @ B.T


@pytest.mark.parametrize("order", [1, 3, 5])
def test_matern_is_scikit_learns(order):
    expected = Matern(length_scale=(GAMMAS + 1) ** -0.5, nu=order / 2)(X)
    assert_allclose(gram(X, kernel=f"matern{order}2", gamma=GAMMAS + 1), expected, atol=1e-12)


def test_chi2_is_scikit_learns_and_has_its_own_rules():
    rows = X * (X > 0.5)
    assert_allclose(gram(rows, kernel="chi2"), chi2_kernel(rows), atol=1e-12)
    to_mean = -additive_chi2_kernel(rows, rows.mean(axis=0)[None]).mean()
    assert estimate_gamma(rows, kernel="chi2") == pytest.approx(1 / to_mean)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("n_columns", [9, 900])
def test_tanimoto_on_bits_is_jaccard(n_columns, convert):
    bits = normal(60, n_columns) > 1.5
    bits[:2] = False
    expected = 1 - cdist(bits, bits, "jaccard")
    assert_allclose(gram(convert(bits), kernel="tanimoto"), expected, atol=1e-15)


@each_kernel
def test_the_kernel_estimators(given):
    K = dense_gram(X, X, **given)
    values, vectors = dense_kpca(K, 3)
    for model in KernelPCA(3, fit_inverse_transform=True, **given), KCKPCA(3, tol=1e-6, **given):
        model = pickle.loads(pickle.dumps(model.fit(X)))
        assert_same_but_for_signs(Z := model.transform(X), vectors * np.sqrt(values), 1e-6)
        assert ((model.inverse_transform(Z) - X) ** 2).mean() < 0.8 * X.var(axis=0).mean()
    labels = [
        KernelKMeans(3, random_state=0, **settings).fit_predict(rows)
        for settings, rows in [(given, X), ({"kernel": "precomputed"}, K)]
    ]
    assert_array_equal(*labels)
    stream = KCKPCA(3, random_state=0, **given).partial_fit(X[:70]).partial_fit(X[70:])
    assert_allclose(stream.eigenvalues_, values, rtol=0.05)


@each_kernel
@pytest.mark.parametrize("kind", [kcpca.SpectralEmbedding, kcpca.DiffusionMap])
def test_the_graph_estimators(kind, given):
    ours = kind(affinity=given["kernel"], gamma=given.get("gamma")).fit_transform(X)
    expected = kind(affinity="precomputed").fit_transform(dense_gram(X, X, **given))
    assert_same_but_for_signs(ours, expected, 1e-6)


@pytest.mark.parametrize("given", [KERNELS[1], *KERNELS[4:6]], ids=lambda given: given["kernel"])
def test_the_monitor_blames_the_right_sensor(given):
    rows = normal(300, 1) + normal(300, 4, 1) / 5
    monitor = kcpca.KernelPCAMonitor(KernelPCA(2, **given), random_state=0).fit(rows)
    faulty = rows[:20] + np.array([0, 8, 0, 0])
    assert (monitor.predict(faulty) == -1).mean() > 0.8
    assert np.median(monitor.contributions(faulty).argmax(axis=1)) == 1


def test_a_gamma_for_each_column_is_a_scaling_of_the_columns():
    model = KernelPCA(4, kernel="rbf", gamma=list(GAMMAS), gamma_scale=2).fit(X)
    assert_array_equal(model.gamma_, 2 * GAMMAS)
    scales, used = np.sqrt(2 * GAMMAS), GAMMAS > 0
    plain = KernelPCA(4, kernel="rbf", gamma=1).fit(X * scales)
    cleaned = model.denoise(X[:9])
    assert_allclose((cleaned * scales)[:, used], plain.denoise(X[:9] * scales)[:, used], atol=1e-3)
    assert_array_equal(cleaned[:, ~used], X[:9, ~used])


CALLS = {
    "gram": lambda rows, **given: gram(X, rows, **given),
    "product": lambda rows, **given: kernel_matmul(rows, X, X, **given),
    "diagonal": kernel_diagonal,
    "fit": lambda rows, **given: KCKPCA(**given).fit(rows),
    "stream": lambda rows, **given: KCKPCA(**given).partial_fit(rows),
    "transform": lambda rows, **given: KernelKMeans(2, **given).fit(X).transform(rows),
    "features": lambda rows, **given: kcpca.Nystroem(n_components=3, **given).fit_transform(rows),
    "graph": lambda rows, kernel, gamma: kcpca.SpectralClustering(affinity=kernel, gamma=gamma).fit(
        rows
    ),
}


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("call", CALLS)
def test_chi2_refuses_a_negative_value(call, convert):
    rows = X.copy()
    rows[77, 2] = -0.25
    with pytest.raises(ValueError, match=r"negative values, such as -0\.25.* chi2"):
        CALLS[call](convert(rows), kernel="chi2", gamma=1)


def test_the_monitor_refuses_chi2():
    with pytest.raises(ValueError, match=r"chi2.*standardised"):
        kcpca.KernelPCAMonitor(KCKPCA(kernel="chi2")).fit(X)


@pytest.mark.parametrize(
    "gamma", [[1, 2, 3], [1, 1, -1, 1], [1, np.nan, 1, 1], [[1] * 4], ["a"] * 4]
)
@pytest.mark.parametrize("call", CALLS)
def test_a_bad_array_of_gammas_is_named(call, gamma):
    with pytest.raises(ValueError, match="gamma"):
        CALLS[call](X, kernel="rbf", gamma=gamma)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array, scipy.sparse.csr_matrix])
def test_a_function_of_blocks(convert):
    calls = []

    def function(A, B):
        calls.append((type(A), type(B)))
        return A @ B.T

    model = KernelPCA(3, kernel=blockwise(function)).fit(rows := convert(X))
    plain = KernelPCA(3).fit(X)
    assert_allclose(model.transform(rows), plain.transform(X), atol=1e-9)
    assert_allclose(model.score_samples(rows), plain.score_samples(X), atol=1e-9)
    assert set(calls) == {(type(rows),) * 2}
    assert len(calls) < 20


def test_a_function_of_blocks_takes_parameters_and_pickles():
    model = KernelPCA(2, kernel=blockwise(scaled_products), kernel_params={"scale": 4})
    model = pickle.loads(pickle.dumps(clone(model).fit(X)))
    assert_allclose(model.transform(X), 2 * KernelPCA(2).fit_transform(X), atol=1e-9)


def test_a_function_of_blocks_must_give_a_matrix():
    with pytest.raises(TypeError, match="of shape"):
        gram(X, kernel=blockwise(lambda A, B: A.sum(axis=1)))
    with pytest.raises(TypeError, match="takes a function"):
        blockwise("rbf")
