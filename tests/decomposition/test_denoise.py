import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from reference import dense_gram, dense_kpca, normal
from routes import taking
from scipy.optimize import minimize
from sklearn.datasets import make_circles
from sklearn.decomposition import PCA

from kcpca import KCKPCA, KernelPCA

pytestmark = pytest.mark.usefixtures("landmarks_for_few_rows")

RING = make_circles((400, 0), noise=0.08, random_state=0)[0]
NEW = make_circles((30, 0), noise=0.1, random_state=1)[0]


def projections(X, new, count, **kernel):
    """The coefficients on X of each new row's projection."""
    K, cross = dense_gram(X, X, **kernel), dense_gram(new, X, **kernel)
    values, vectors = dense_kpca(K, count)
    return (cross - K.mean(axis=0)) @ (vectors / values) @ vectors.T + 1 / len(X)


def rbf(count=6, gamma=2):
    return KernelPCA(count, kernel="rbf", gamma=gamma)


def test_it_is_the_fixed_point_of_mika(digits):
    train, noisy = digits[:500], digits[500:540] + 0.25 * normal(40, 64)
    expected, weights = noisy, projections(train, noisy, 40, gamma=0.1)
    for _ in range(100):
        pulls = weights * dense_gram(expected, train, gamma=0.1)
        expected = pulls @ train / pulls.sum(axis=1, keepdims=True)
    assert_allclose(rbf(40, 0.1).fit(train).denoise(noisy), expected, atol=1e-4)
    assert ((expected - digits[500:540]) ** 2).mean() < 0.25**2 / 2


@pytest.mark.parametrize(
    "kernel",
    [{"kernel": "rbf", "gamma": 2}]
    + [
        {"kernel": "poly", "gamma": 0.5, "degree": d, "coef0": c}
        for d, c in [(1, 1), (2, 0), (3, 1), (5, 2)]
    ],
    ids=str,
)
def test_no_optimiser_finds_a_nearer_point(kernel):
    X = RING * [1, 0.6] + 0.3
    count = 6 if kernel["kernel"] == "rbf" else min(kernel["degree"], 3)
    results = KernelPCA(count, **kernel).fit(X).denoise(NEW)
    for result, weights in zip(results, projections(X, NEW, count, **kernel), strict=True):

        def cost(y, weights=weights):
            return (dense_gram([y], [y], **kernel) - 2 * dense_gram([y], X, **kernel) @ weights)[
                0, 0
            ]

        assert cost(result) <= minimize(cost, result).fun + 1e-6


@pytest.mark.parametrize("estimator", [KernelPCA, KCKPCA])
@pytest.mark.parametrize("shape", [(200, 5), (20, 50)])
@pytest.mark.parametrize("settings", [{"kernel": "linear"}, {"kernel": "rbf", "gamma": 1e-9}])
def test_a_linear_kernel_gives_pca(estimator, shape, settings):
    X, new = (normal(*shape, seed) * 0.7 ** np.arange(shape[1]) + 50 for seed in (0, 1))
    pca, model = PCA(2).fit(X), estimator(2, tol=1e-7, **settings).fit(X)
    assert_allclose(model.denoise(new), pca.inverse_transform(pca.transform(new)), atol=1e-4)


@taking("landmarks")
def test_landmarks_give_nearly_the_exact_answer():
    ring = make_circles((30_000, 0), noise=0.08, random_state=0)[0]
    model = KCKPCA(6, gamma=2, random_state=0).fit(ring)
    assert model.n_landmarks_ < 1000
    assert_allclose(np.linalg.norm(model.denoise(NEW), axis=1), 0.97, atol=0.02)


@pytest.mark.parametrize("distance", [2, 3, 30, 1e6, 1e200])
def test_a_far_row_lands_among_the_data(distance):
    result = rbf().fit(RING).denoise([[distance, 0], [0, -distance]])
    assert (np.abs(np.linalg.norm(result, axis=1) - 1) < 0.35).all()
    if distance == 1e6:
        assert_allclose(result, RING[[RING[:, 0].argmax(), RING[:, 1].argmin()]])


def test_the_form_of_the_input_does_not_matter():
    model = rbf().fit(RING)
    expected = model.denoise(NEW)
    assert_allclose(np.vstack([model.denoise(row[None]) for row in NEW]), expected, atol=1e-5)
    assert_allclose(model.denoise(da.from_array(NEW, 7)).compute(), expected, atol=1e-5)
    assert_allclose(model.denoise(NEW.astype("f")), expected.astype("f"), atol=1e-4, strict=True)
    sparse = rbf().fit(scipy.sparse.csr_array(RING)).denoise(scipy.sparse.csr_array(NEW))
    assert_allclose(sparse, expected, atol=1e-4)
    assert_allclose(rbf().fit(RING + 1.7e9).denoise(NEW + 1.7e9) - 1.7e9, expected, atol=1e-3)


def test_equal_rows_have_one_answer():
    assert_allclose(rbf(2).fit(np.ones((9, 2))).denoise(NEW), np.ones((30, 2)))


@pytest.mark.parametrize("kernel", ["laplacian", "cosine", "sigmoid", np.dot])
def test_other_kernels_are_refused(kernel):
    with pytest.raises(ValueError, match="denoise needs kernel"):
        KernelPCA(1, kernel=kernel).fit(RING[:20]).denoise(NEW)
