"""What all the estimators owe to scikit-learn's conventions."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import dense_gram, normal
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from kcpca import KCKPCA, KernelKMeans, KernelPCA

X = normal(1500, 3)


def kernel_pca(n_components=2, **settings):
    return KernelPCA(n_components, kernel="rbf", gamma="variance", **settings)


each = pytest.mark.parametrize("estimator", [KCKPCA, KernelKMeans, kernel_pca])


def expected_failures(estimator):
    if estimator.kernel == "precomputed":
        checks = ["fit_score_takes_y", "pipeline_consistency"]
        checks += [f"methods_{kind}_invariance" for kind in ("sample_order", "subset")]
        return {f"check_{name}": "A score needs the diagonal= of new rows." for name in checks}
    if not isinstance(estimator, KernelKMeans):
        return {}
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, "A random start differs between weights and repeats.")


@parametrize_with_checks(
    [
        KCKPCA(),
        KernelKMeans(3),
        KernelPCA(),
        kernel_pca(fit_inverse_transform=True),
        KernelPCA(2, kernel="precomputed"),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@each
def test_pipeline_and_grid_search(estimator):
    rows, ring = make_circles(300, factor=0.3, noise=0.05, random_state=0)
    pipeline = make_pipeline(estimator(5, random_state=0), LogisticRegression())
    search = GridSearchCV(pipeline, {f"{pipeline.steps[0][0]}__gamma_scale": [1e-6, 2]})
    assert list(search.fit(rows, ring).best_params_.values()) == [2]
    assert search.best_score_ > 0.95


def test_precomputed_in_cross_validation():
    rows, ring = make_circles(300, factor=0.3, noise=0.05, random_state=0)
    pipeline = make_pipeline(KCKPCA(5, kernel="precomputed"), LogisticRegression())
    assert cross_val_score(pipeline, dense_gram(rows, rows, gamma=3), ring).min() > 0.95


@each
@pytest.mark.parametrize("library", [pd, pl])
def test_frames_as_output(library, estimator):
    frame = library.DataFrame(dict(zip("abc", X.T, strict=True)))
    model = estimator(2, random_state=0).set_output(transform=library.__name__)
    result = model.fit_transform(frame)
    assert list(result.columns) == [f"{type(model).__name__.lower()}{i}" for i in range(2)]
    assert_allclose(result.to_numpy(), estimator(2, random_state=0).fit_transform(X), atol=1e-5)


@each
@pytest.mark.parametrize(
    ("settings", "rows", "cause"),
    [
        ({}, [[np.nan, 1]] * 9, "NaN"),
        ({"kernel": "poly", "degree": 0.5, "coef0": -1}, X[:, :2], "degree"),
        ({"kernel": "poly", "gamma": 1e150}, X[:, :2], "overflows"),
        ({"kernel": "precomputed"}, X, "square"),
        ({"kernel": "precomputed"}, normal(9, 9), "symmetric"),
        ({"gamma": "scale"}, X, "gamma"),
        ({"gamma_scale": 0}, X, "gamma_scale"),
        ({"tol": -1}, X, "tol"),
        ({"random_state": "x"}, X, "random_state"),
    ],
)
def test_a_failed_fit_names_the_cause_and_keeps_the_model(settings, rows, cause, estimator):
    model = estimator(random_state=0).fit(X[:200])
    before = model.transform(X[:5])
    with pytest.raises(ValueError, match=cause):
        model.set_params(**settings).fit(rows)
    assert_array_equal(model.transform(X[:5]), before)


@pytest.mark.parametrize(
    ("estimator", "name", "value"),
    [
        (KCKPCA, "n_components", 0),
        (KCKPCA, "n_components", 1.5),
        (KCKPCA, "n_subsets", -1),
        (KCKPCA, "partition", "even"),
        (KCKPCA, "partition", [0, 1]),
        (KCKPCA, "subset_variance", 2),
        (KCKPCA, "center", "no"),
        (KCKPCA, "n_landmarks", 0.5),
        (KernelPCA, "n_components", 1.0),
        (KernelPCA, "kernel_params", [1]),
        (KernelPCA, "alpha", -1),
        (KernelPCA, "fit_inverse_transform", "yes"),
        (KernelPCA, "eigen_solver", "lobpcg"),
        (KernelPCA, "max_iter", 0),
        (KernelPCA, "iterated_power", -1),
        (KernelPCA, "remove_zero_eig", None),
        (KernelPCA, "copy_X", "no"),
        (KernelKMeans, "n_clusters", 2000),
        (KernelKMeans, "init", np.full(1500, 8)),
        (KernelKMeans, "n_init", 0),
        (KernelKMeans, "max_iter", 2.5),
        (KernelKMeans, "n_landmarks", 3),
    ],
)
def test_bad_parameters_are_named(estimator, name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        estimator(**{name: value}).fit(X)


@each
@pytest.mark.parametrize("n_rows", [50, 1500])
def test_changing_x_after_fit_changes_nothing(n_rows, estimator):
    rows = X[:n_rows].copy()
    model = estimator(random_state=0).fit(rows)
    before, rows[:] = model.transform(X), 0
    assert_array_equal(model.transform(X), before)


@each
def test_a_seed_fixes_the_bits_and_the_global_generator_is_untouched(estimator):
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    for rows in X, normal(6000 if estimator is kernel_pca else 70_000, 3):
        one, two = (estimator(random_state=1, n_jobs=n).fit_transform(rows) for n in (1, 2))
        assert_array_equal(one, two)
    estimator().fit(X)
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002


@each
def test_progress_goes_to_stderr_only_when_asked(estimator, capfd):
    estimator().fit(X)
    assert capfd.readouterr() == ("", "")
    estimator(verbose=True).fit(X)
    out, err = capfd.readouterr()
    assert not out
    assert "100%" in err
