"""scikit-learn's kernel objects, wherever a callable is taken."""

import pickle
from importlib import import_module

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
import sklearn.decomposition
import sklearn.manifold
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_same_but_for_signs, centred, cluster_distances, normal, true_error
from routes import taking
from sklearn.base import clone
from sklearn.gaussian_process import kernels
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern, WhiteKernel
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import pairwise_kernels

import kcpca
from kcpca.pairwise import KernelOperator, gram, kernel_diagonal, kernel_matmul

X, NEW = normal(100, 4), normal(30, 4, seed=1)
KERNELS = [
    Matern(),
    2 * RBF([1, 2, 3, 4]) + kernels.RationalQuadratic(),
    (Matern(2, nu=2.5) + WhiteKernel(0.5)) ** 2 * DotProduct(),
    kernels.PairwiseKernel(0.2, metric="laplacian"),
]
each_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=["one", "sum", "noisy", "pairwise"])


@each_kernel
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("in_strips", [False, True])
def test_the_functions_give_scikit_learns_values(kernel, convert, in_strips, monkeypatch):
    if in_strips:
        monkeypatch.setattr(import_module("kcpca._engine.strips"), "STRIP_VALUES", 280)
        monkeypatch.setattr(import_module("kcpca._engine.strips"), "STRIP_CALLS", 3000)
    K, rows = pairwise_kernels(X, metric=kernel), convert(X)
    assert_allclose(gram(rows, kernel=kernel), K)
    assert_allclose(gram(NEW, rows, kernel=kernel), pairwise_kernels(NEW, X, metric=kernel))
    assert_allclose(kernel_diagonal(rows, kernel=kernel), K.diagonal())
    assert_allclose(kernel_matmul(rows, None, X, kernel=kernel), K @ X)
    assert_allclose(KernelOperator(rows, center=True, kernel=kernel) @ X, centred(K) @ X)


@each_kernel
def test_kernel_pca_is_scikit_learns(kernel, solver):
    ours = kcpca.KernelPCA(2, kernel=kernel).fit(X)
    theirs = sklearn.decomposition.KernelPCA(2, kernel=kernel).fit(X)
    assert_allclose(ours.eigenvalues_, theirs.eigenvalues_)
    assert_same_but_for_signs(ours.transform(NEW), theirs.transform(NEW), 1e-5)
    total = np.trace(centred(pairwise_kernels(X, metric=kernel)))
    assert_allclose(ours.explained_variance_ratio_, theirs.eigenvalues_ / total)


@each_kernel
def test_kernel_kmeans_measures_the_true_distances(kernel):
    model = kcpca.KernelKMeans(3, kernel=kernel, random_state=0).fit(X)
    expected = cluster_distances(pairwise_kernels(X, metric=kernel), model.labels_)
    assert_allclose(model.transform(X) ** 2, expected, atol=1e-9)


def test_the_spectral_estimators_are_scikit_learns():
    rows, kernel = X + 4 * (np.arange(100) % 2)[:, None], Matern(2) + WhiteKernel()
    ours = kcpca.SpectralClustering(2, affinity=kernel, random_state=0).fit(rows)
    theirs = sklearn.cluster.SpectralClustering(2, affinity=kernel, random_state=0).fit(rows)
    assert_allclose(ours.affinity_matrix_, theirs.affinity_matrix_)
    assert adjusted_rand_score(ours.predict(rows + 0.01), theirs.labels_) == 1
    ours = kcpca.SpectralEmbedding(affinity=kernel).fit(X)
    theirs = sklearn.manifold.SpectralEmbedding(affinity=kernel, random_state=0).fit(X)
    assert_same_but_for_signs(ours.transform(X), theirs.embedding_, 1e-6)


def test_a_monitor_gives_what_the_named_kernel_gives():
    named, given = (
        kcpca.KernelPCAMonitor(kcpca.KernelPCA(3, kernel=kernel, gamma=1 / 8)).fit(X)
        for kernel in ("rbf", RBF(2) + WhiteKernel())
    )
    assert_allclose(given.statistics(NEW), named.statistics(NEW), rtol=1e-6)


@pytest.mark.parametrize("route", ["memory", "dask", "stream"])
@taking("landmarks")
def test_landmarks_meet_tol_in_a_few_large_calls(route):
    sizes = []

    class Counted(Matern):
        def __call__(self, X, Y=None):
            sizes.append(len(X) * len(Y))
            return super().__call__(X, Y)

    rows = normal(2000, 2)
    model = kcpca.KCKPCA(3, kernel=Counted(2, nu=2.5) + WhiteKernel(), random_state=0)
    fit = model.partial_fit if route == "stream" else model.fit
    scores = fit(da.from_array(rows, 1000) if route == "dask" else rows).transform(rows)
    assert model.n_landmarks_ < 500
    assert len(sizes) < 300
    assert true_error(centred(Matern(2, nu=2.5)(rows)), scores) <= model.tol


def test_a_model_keeps_its_own_copy():
    model = kcpca.KCKPCA(kernel=Matern() + WhiteKernel(0.5), random_state=0)
    before = model.fit(X).transform(NEW)
    assert model.kernel.k2.noise_level == 0.5
    model.set_params(kernel__k1__length_scale=3)
    assert_array_equal(model.transform(NEW), before)
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(NEW), before)
    expected = kcpca.KCKPCA(kernel=Matern(3), random_state=0).fit(X)
    assert_allclose(clone(model).fit(X).eigenvalues_, expected.eigenvalues_)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"kernel": Matern(), "kernel_params": {"nu": 0.5}}, r"Set \['nu'\] on Matern"),
        ({"kernel": kernels.CompoundKernel([RBF(), RBF()])}, "real numbers of shape"),
        ({"kernel": Matern() * np.nan}, "returned NaN"),
    ],
)
def test_bad_kernels_are_named(settings, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        kcpca.KernelPCA(2, **settings).fit(X)
