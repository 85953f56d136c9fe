import inspect

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from reference import KERNELS, centred, dense_gram, dense_kpca, normal
from routes import taking
from scipy.spatial.distance import cdist
from sklearn import decomposition
from sklearn.datasets import make_swiss_roll
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from kcpca import KCKPCA, KernelPCA
from kcpca._eigen import krylov
from kcpca._engine import costs

ROLL = make_swiss_roll(900, noise=0.3, random_state=0)[0] / 10


def assert_exact(model, X, K):
    Z = model.fit_transform(X)
    values, vectors = dense_kpca(K, Z.shape[1])
    bound = 1e-9 if Z.dtype == np.float64 else 1e-6
    assert_allclose(model.eigenvalues_, values, atol=bound * values[0], rtol=0)
    assert np.linalg.norm(model.eigenvectors_ - vectors, axis=0).max() <= 1e3 * bound
    assert_allclose(Z, model.eigenvectors_ * np.sqrt(model.eigenvalues_), rtol=bound)
    assert_allclose(model.transform(X), Z, atol=100 * bound * np.abs(Z).max(), rtol=0)
    return Z


@pytest.mark.parametrize("gamma_scale", [0.01, 1, 10])
@pytest.mark.parametrize("kernel", KERNELS)
def test_each_kernel_is_exact(kernel, gamma_scale, digits, solver):
    X, gamma = digits[:700] - 0.3, gamma_scale / digits.var(axis=0).sum()
    K, model = dense_gram(X, X, kernel, gamma), KernelPCA(6, kernel=kernel, gamma=gamma)
    Z = assert_exact(model, X, K)
    assert_allclose(model.explained_variance_, Z.var(axis=0, ddof=1), rtol=1e-8)
    if kernel != "sigmoid":
        assert_allclose(model.explained_variance_ratio_, model.eigenvalues_ / centred(K).trace())


@pytest.mark.parametrize("form", ["float32", "sparse", "precomputed", "wide"])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear", "cosine"])
def test_other_forms_of_rows(kernel, form, digits, solver):
    X = digits[:500] if form == "float32" else np.tile(digits[:500], 9)
    K, model = dense_gram(X, X, kernel), KernelPCA(5, kernel=kernel)
    if form == "precomputed":
        K.flags.writeable, model.kernel = False, form
    given = {"float32": np.float32(X), "sparse": scipy.sparse.csr_array(X), "precomputed": K}
    Z = assert_exact(model, given.get(form, X), K)
    assert Z.dtype == model.eigenvalues_.dtype == model.eigenvectors_.dtype
    assert (Z.dtype == np.float32) == (form == "float32")


def test_more_rows_than_are_ever_stored(rng):
    """Each row ten times over has the same components, with ten times the eigenvalues."""
    order = rng.permutation(9000)
    model = KernelPCA(8, kernel="rbf").fit(np.tile(ROLL, (10, 1))[order])
    values, vectors = dense_kpca(dense_gram(ROLL, ROLL), 8)
    assert_allclose(model.eigenvalues_, 10 * values, rtol=1e-11)
    assert_allclose(model.transform(ROLL), vectors * np.sqrt(values), atol=1e-8)
    assert_allclose(model.transform(ROLL[3:4]), vectors[3:4] * np.sqrt(values), atol=1e-8)


def test_a_callable_takes_kernel_params_and_leaves_them_alone(solver):
    X, params = ROLL[:150], {"power": 2}
    model = KernelPCA(3, kernel=lambda x, y, power: (x @ y + 1) ** power, kernel_params=params)
    assert_exact(model, X, (X @ X.T + 1) ** 2)
    assert params == {"power": 2}


@pytest.mark.parametrize(
    ("rows", "kernel"),
    [
        (scipy.sparse.csr_matrix(ROLL[:20]), lambda a, b: (a * b.T)[0, 0]),
        (normal(30, 9) > 0, lambda a, b: (a & b).sum() / max(1, (a | b).sum())),
        (np.arange(30)[:, None], lambda a, b: ROLL[a[0]] @ ROLL[b[0]]),
    ],
)
def test_a_callable_sees_the_rows_as_they_were_given(rows, kernel):
    ours, theirs = (c(2, kernel=kernel).fit(rows) for c in (KernelPCA, decomposition.KernelPCA))
    assert_allclose(ours.transform(rows[:5]), theirs.transform(rows[:5]), atol=1e-9)


def test_a_frame_of_sparse_columns():
    frame = pd.get_dummies(pd.Series(list("abcabaa")), sparse=True)
    assert_allclose(KernelPCA(2).fit_transform(frame), KernelPCA(2).fit_transform(frame.to_numpy()))


def test_weights_can_be_routed_past_it():
    with sklearn.config_context(enable_metadata_routing=True):
        regression = LinearRegression().set_fit_request(sample_weight=True)
        pipeline = make_pipeline(KernelPCA(2), regression)
        pipeline.fit(ROLL, ROLL[:, 0], sample_weight=np.arange(900))
    assert_allclose(pipeline[0].eigenvalues_, KernelPCA(2).fit(ROLL).eigenvalues_)


def test_tol_tightens_the_solver(solver):
    X = normal(500, 120)
    model, K = KernelPCA(5, kernel="rbf", tol=1e-13).fit(X), centred(dense_gram(X, X))
    assert_allclose(K @ model.eigenvectors_ / model.eigenvalues_, model.eigenvectors_, atol=1e-13)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_kernel_in_extreme_units(unit, solver):
    K = dense_gram(ROLL, ROLL)
    model = KernelPCA(3, kernel="precomputed").fit(K * unit)
    assert_allclose(model.eigenvalues_ / unit, dense_kpca(K, 3)[0], rtol=1e-10)


def test_requests_without_an_answer_are_refused(solver):
    lopsided = dense_gram(ROLL, ROLL)
    lopsided[1, 2:] = 0
    for matrix, cause in [
        (lopsided, "symmetric"),
        (lopsided + 1e5, "symmetric"),
        (cdist(ROLL, ROLL), "distances"),
    ]:
        with pytest.raises(ValueError, match=cause):
            KernelPCA(2, kernel="precomputed").fit(matrix)
    with pytest.raises(ValueError, match="overflow"):
        KernelPCA(2).fit(np.float32(ROLL * 1e19))
    with pytest.raises(ValueError, match="no distances"):
        KernelPCA(2, kernel="sigmoid").fit(ROLL).score(ROLL)
    assert KernelPCA(kernel="poly", degree=0).fit_transform(ROLL[:50]).shape == (50, 0)


def test_it_has_scikit_learns_parameters_and_attributes():
    ours, theirs = (inspect.signature(c).parameters for c in (KernelPCA, decomposition.KernelPCA))
    for mine, original in zip(ours.values(), theirs.values(), strict=False):
        assert mine.replace(annotation=mine.empty) == original
    settings, X = {"kernel": "poly", "fit_inverse_transform": True}, ROLL - ROLL.mean(axis=0)
    model, original = KernelPCA(4, **settings).fit(X), decomposition.KernelPCA(4, **settings).fit(X)
    for name in [name for name in vars(original) if name.endswith("_")]:
        assert_allclose(getattr(model, name), getattr(original, name), atol=1e-7, err_msg=name)
    assert KernelPCA().fit(X).gamma_ == decomposition.KernelPCA().fit(X).gamma_


@pytest.mark.parametrize("kernel", ["linear", "cosine", "poly", "rbf"])
def test_all_components_are_scikit_learns(kernel):
    X = normal(60, 4)
    ours, theirs = KernelPCA(kernel=kernel).fit(X), decomposition.KernelPCA(kernel=kernel).fit(X)
    assert_allclose(ours.transform(X + 0.1), theirs.transform(X + 0.1), atol=1e-8)
    assert_allclose(ours.explained_variance_ratio_.sum(), 1)


def test_the_linear_kernel_takes_a_million_rows():
    X = normal(1_000_000, 3) * [3, 2, 1] + 5
    model = KernelPCA(fit_inverse_transform=True, alpha=0).fit(X)
    assert_allclose(model.explained_variance_, np.linalg.eigvalsh(np.cov(X.T))[::-1])
    assert_allclose(model.inverse_transform(model.transform(X[:9])), X[:9])


@pytest.mark.parametrize("fraction", [0.3, 0.9, 0.999])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_fraction_takes_the_fewest_components(kernel, fraction, solver):
    K, model = dense_gram(ROLL, ROLL, kernel, 1), KernelPCA(fraction, kernel=kernel, gamma=1)
    shares = np.cumsum(dense_kpca(K, len(K))[0]) / centred(K).trace()
    assert assert_exact(model, ROLL, K).shape[1] == np.searchsorted(shares, fraction) + 1
    assert len(model.get_feature_names_out()) == model.n_components_


@pytest.mark.parametrize("kernel", ["rbf", "linear", "cosine"])
def test_weights_are_repeats(kernel, rng, solver):
    X, counts = ROLL[:500], rng.integers(4, size=500)
    settings = {"kernel": kernel, "gamma": "variance", "fit_inverse_transform": True}
    model, repeated = KernelPCA(3, **settings), KernelPCA(3, **settings)
    Z = model.fit_transform(X, sample_weight=counts)
    assert_allclose(Z, repeated.fit(np.repeat(X, counts, axis=0)).transform(X), atol=1e-7)
    for name in "eigenvalues_", "explained_variance_", "explained_variance_ratio_":
        assert_allclose(getattr(model, name), getattr(repeated, name), rtol=1e-9)
    assert_allclose(model.inverse_transform(Z), repeated.inverse_transform(Z), atol=1e-6)
    assert_array_equal(model.dual_coef_.any(axis=1), counts > 0)


def test_rows_of_almost_no_weight_still_get_their_scores(solver):
    model, weights = KernelPCA(4, kernel="rbf"), np.geomspace(1e-60, 1, 900)
    assert_allclose(model.fit_transform(ROLL, None, weights), model.transform(ROLL), atol=1e-7)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear", "cosine"])
@pytest.mark.parametrize(("estimator", "bound"), [(KernelPCA, 1e-7), (KCKPCA, 1e-2)])
def test_the_score_is_minus_the_squared_residual(estimator, bound, kernel):
    new, model = normal(50, 3), estimator(2, kernel=kernel, gamma=0.3, random_state=0).fit(ROLL)
    own, mixed = (dense_gram(new, Y, kernel, 0.3) for Y in (new, ROLL))
    from_mean = own.diagonal() - 2 * mixed.mean(axis=1) + dense_gram(ROLL, ROLL, kernel, 0.3).mean()
    expected = (model.transform(new) ** 2).sum(axis=1) - from_mean
    assert_allclose(model.score_samples(new), expected, atol=bound, rtol=bound)
    assert_allclose(model.score(new, None, np.eye(50)[7]), model.score_samples(new)[7])
    lost = (model.explained_variance_ / model.explained_variance_ratio_)[0]
    lost -= model.explained_variance_.sum()
    assert_allclose(model.score(ROLL), -lost * 899 / 900, rtol=bound)


def test_a_precomputed_kernel_scores_with_its_diagonal():
    K = dense_gram(ROLL, ROLL)
    model = KernelPCA(3, kernel="precomputed").fit(K)
    expected = KernelPCA(3, kernel="rbf").fit(ROLL).score_samples(ROLL[:9])
    assert_allclose(model.score_samples(K[:9], diagonal=np.ones(9)), expected, atol=1e-8)
    with pytest.raises(ValueError, match="diagonal="):
        model.score(K)


def test_a_precomputed_kernel_may_have_an_offset_for_each_row_and_column(rng, solver):
    K = dense_gram(ROLL, ROLL) + rng.random(900) + rng.random((900, 1))
    assert_exact(KernelPCA(3, kernel="precomputed"), K, K)
    K = dense_gram(ROLL, ROLL) + 5 * (np.arange(900) == 1)[:, None]
    assert_exact(model := KernelPCA(3, kernel="precomputed"), K, K)
    assert_array_equal(model.X_fit_, K)


def test_a_precomputed_kernel_may_be_symmetric_only_to_six_digits(rng, solver):
    K = dense_gram(ROLL, ROLL)
    model = KernelPCA(3, kernel="precomputed").fit(K + 1e-6 * rng.random(K.shape))
    assert_allclose(model.eigenvalues_, dense_kpca(K, 3)[0], rtol=1e-6)


@pytest.mark.parametrize("by_passes", [False, True])
@pytest.mark.parametrize("alpha", [1, 1e-4])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_inverse_is_a_ridge_fit_about_the_mean(kernel, alpha, by_passes, monkeypatch):
    monkeypatch.setattr(costs, "MOST_DENSE_RIDGE_ROWS", 0 if by_passes else 2000)
    X = normal(1100, 3) * [1, 0.8, 0.6] + 0.2
    model = KernelPCA(2, kernel=kernel, alpha=alpha, fit_inverse_transform=True)
    Z, new = model.fit_transform(X), normal(20, 2) / 5
    K = dense_gram(Z, Z, kernel, 1 / 3) + alpha * np.eye(len(X))
    dual = np.linalg.solve(K, X - X.mean(axis=0))
    assert_allclose(model.dual_coef_, dual, atol=1e-6 * np.abs(dual).max())
    expected = dense_gram(new, Z, kernel, 1 / 3) @ dual + X.mean(axis=0)
    assert_allclose(model.inverse_transform(new), expected, atol=1e-6)


def test_the_inverse_of_sparse_rows_is_that_of_dense_ones():
    X, model = np.maximum(ROLL, 0), KernelPCA(4, kernel="rbf", fit_inverse_transform=True)
    expected = model.inverse_transform(model.fit_transform(X))
    scores = model.fit_transform(scipy.sparse.csr_matrix(X))
    assert_allclose(model.inverse_transform(scores), expected, atol=1e-7)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array, np.float32])
@pytest.mark.parametrize("n_landmarks", ["auto", "all"])
@pytest.mark.parametrize(("kernel", "count", "bound"), [("rbf", 12, 2e-3), ("linear", 3, 1e-9)])
def test_kckpca_goes_back_to_the_rows(kernel, count, bound, n_landmarks, convert):
    X = 255 * make_swiss_roll(3000, random_state=0)[0] + 50
    model = KCKPCA(count, kernel=kernel, n_landmarks=n_landmarks, random_state=0)
    model.inverse_transform(model.fit_transform(normal(50, 5)))  # a refit forgets this one
    with taking("exact" if n_landmarks == "all" else "landmarks"):
        scores = model.fit_transform(convert(X))
    back = model.inverse_transform(scores)
    assert back.dtype == scores.dtype
    assert ((back - X) ** 2).mean() <= bound * X.var(axis=0).mean()


def test_an_inverse_that_cannot_be_is_refused():
    model = KernelPCA(2, fit_inverse_transform=True).fit(ROLL)
    with pytest.raises(ValueError, match=r"3 columns.*2 components"):
        model.inverse_transform(ROLL)
    model.set_params(fit_inverse_transform=False).fit(ROLL)
    assert not hasattr(model, "dual_coef_")
    with pytest.raises(NotFittedError, match="fit_inverse_transform=True"):
        model.inverse_transform(ROLL[:, :2])
    with pytest.raises(ValueError, match="precomputed"):
        KCKPCA(kernel="precomputed").fit(np.eye(9)).inverse_transform(ROLL[:, :2])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_no_components_at_all(kernel):
    model = KernelPCA(kernel=kernel, fit_inverse_transform=True).fit(np.full((9, 2), 7.0))
    assert model.transform(ROLL[:4, :2]).shape == (4, 0)
    assert_allclose(model.inverse_transform(np.empty((4, 0))), np.full((4, 2), 7))
    assert model.score([[7, 7]]) == 0


def test_copy_x():
    X = ROLL.copy()
    assert KernelPCA(2, kernel="rbf", copy_X=False).fit(X).X_fit_ is X
    assert not np.shares_memory(KernelPCA(2, kernel="rbf").fit(X).X_fit_, X)


def test_too_many_components_are_refused_at_once():
    with pytest.raises(MemoryError, match=r"GB.*n_components"):
        KernelPCA(kernel="rbf").fit(normal(1_000_000, 1))


@pytest.mark.parametrize("solver", ["krylov"], indirect=True)
def test_a_solver_that_runs_out_of_passes_says_so(solver, monkeypatch):
    monkeypatch.setattr(krylov, "MOST_PASSES", 3)
    with pytest.warns(ConvergenceWarning, match="not converged in 3 passes"):
        KernelPCA(5, kernel="rbf", gamma=2).fit(normal(900, 9))
