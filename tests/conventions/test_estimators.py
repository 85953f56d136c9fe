"""The contract that every estimator keeps: scikit-learn's conventions, and care for its input.

A new estimator joins MODELS.
"""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import dense_gram, normal
from sklearn.base import clone
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import kcpca
from kcpca import KCKPCA, KernelKMeans, KernelPCA

X, Y = normal(1500, 3) * [3, 2, 1], np.arange(1500) % 3
KERNEL_MODELS = [
    KCKPCA(random_state=0),
    KernelKMeans(3, random_state=0),
    KernelPCA(2, kernel="rbf", gamma="variance"),
]
MODELS = [
    *KERNEL_MODELS,
    kcpca.CCIPCA(),
    kcpca.DiffusionMap(),
    kcpca.Isomap(),
    kcpca.KernelPCAMonitor(false_alarm_rate=0.1, random_state=0),
    kcpca.KNeighborsTransformer(),
    kcpca.LocalDiscriminantEmbedding(),
    kcpca.LocalityPreservingProjection(),
    kcpca.LocallyLinearEmbedding(),
    kcpca.NeighborhoodPreservingEmbedding(),
    kcpca.Nystroem(n_components=2, random_state=0),
    kcpca.SpectralClustering(random_state=0),
    kcpca.SpectralEmbedding(),
]
# Settings that take other ways through a fit.
VARIANTS = [
    KernelPCA(),
    KernelPCA(2, kernel="rbf", gamma="variance", fit_inverse_transform=True),
    KernelPCA(2, kernel="precomputed"),
    kcpca.Isomap(n_landmarks=8),
    kcpca.Nystroem(gamma="variance", n_components=4, landmarks="k-means", random_state=0),
    kcpca.SpectralClustering("auto", affinity="adaptive", random_state=0),
    kcpca.SpectralEmbedding(affinity="adaptive", n_landmarks=12, random_state=0),
    kcpca.SpectralEmbedding(affinity="rbf", gamma="variance"),
]
# Parameters that the settings in MODELS leave unread.
UNUSED = {
    "DiffusionMap": {"radius", "gamma", "weight"},
    "SpectralClustering": {"radius", "weight", "metric", "n_neighbors"},
    "SpectralEmbedding": {"radius", "gamma"},
}
pytestmark = pytest.mark.filterwarnings("ignore:.*not fully connected")


def name_of(model):
    return type(model).__name__


@pytest.fixture(params=MODELS, ids=name_of)
def model(request):
    return clone(request.param)


def only(models):
    return pytest.mark.parametrize("model", models, ids=name_of, indirect=True)


def those_with(name):
    return only([model for model in MODELS if hasattr(model, name)])


def result(model, rows):
    methods = ("transform", "score_samples", "predict")
    answer = next(getattr(model, name) for name in methods if hasattr(model, name))(rows)
    return answer.toarray() if scipy.sparse.issparse(answer) else answer


def test_no_estimator_is_left_out():
    assert set(map(name_of, MODELS)) == {name for name in kcpca.__all__ if name[0].isupper()}


def expected_failures(estimator):
    if getattr(estimator, "kernel", None) == "precomputed":
        checks = ["fit_score_takes_y", "pipeline_consistency"]
        checks += [f"methods_{kind}_invariance" for kind in ("sample_order", "subset")]
        return {f"check_{name}": "A score needs the diagonal= of new rows." for name in checks}
    if not isinstance(estimator, KernelKMeans):
        return {}
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, "A random start differs between weights and repeats.")


@parametrize_with_checks([*MODELS, *VARIANTS], expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_timestamps(model):
    far = X[:300] + 1.7e9
    near = far - 1.7e9
    expected = result(clone(model).fit(near, Y[:300]), near)
    assert_allclose(result(model.fit(far, Y[:300]), far), expected, atol=1e-4)


def test_the_names_of_columns_are_checked(model):
    frame = pd.DataFrame(X[:300], columns=list("abc"))
    model.fit(frame, Y[:300])
    with pytest.raises(ValueError, match="feature names"):
        result(model, frame[["b", "a", "c"]])


@only([m for m in MODELS if hasattr(m, "set_output") and not hasattr(m, "kneighbors")])
@pytest.mark.parametrize("library", [pd, pl])
def test_frames_as_output(model, library):
    expected = clone(model).fit_transform(X, Y)
    frame = library.DataFrame(dict(zip("abc", X.T, strict=True)))
    scores = model.set_output(transform=library.__name__).fit_transform(frame, Y)
    width = getattr(model, "n_clusters", 2)
    assert list(scores.columns) == [f"{name_of(model).lower()}{i}" for i in range(width)]
    assert_allclose(scores.to_numpy(), expected, atol=1e-5)


@pytest.mark.parametrize("n_rows", [50, 1500])
def test_changing_x_after_fit_changes_nothing(model, n_rows):
    rows = X[:n_rows].copy()
    before, rows[:] = result(model.fit(rows, Y[:n_rows]), X), 0
    assert_array_equal(result(model, X), before)


def test_a_failed_fit_keeps_the_model(model):
    before = result(model.fit(X[:300], Y[:300]), X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X * np.nan, Y)
    assert_array_equal(result(model, X), before)
    names = "n_components", "n_clusters", "false_alarm_rate", "leaf_size"
    name = next(name for name in names if hasattr(model, name))
    with pytest.raises(ValueError, match=name):
        model.set_params(**{name: -1 if isinstance(model, KernelPCA) else 0}).fit(X[:, :2], Y)
    assert_array_equal(result(model, X), before)


def test_each_parameter_is_checked_and_named(model):
    for name in sorted(model.get_params().keys() - UNUSED.get(name_of(model), set())):
        with pytest.raises((ValueError, TypeError), match=name):
            clone(model).set_params(**{name: "nonsense"}).fit(X[:50], Y[:50])


def test_it_is_quiet_and_repeatable(model, capfd):
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    first = result(clone(model).fit(X, Y), X)
    if getattr(model, "random_state", None) is not None:
        clone(model).set_params(random_state=None).fit(X, Y)
    assert capfd.readouterr() == ("", "")
    if has_bar := hasattr(model, "verbose"):
        model.set_params(verbose=True)
    assert_array_equal(result(model.fit(X, Y), X), first)
    out, err = capfd.readouterr()
    assert not out
    assert ("100%" in err) == has_bar
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002


@only(KERNEL_MODELS)
def test_the_number_of_threads_changes_no_bit(model):
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    for rows in X, normal(6000 if isinstance(model, KernelPCA) else 70_000, 3):
        one, two = (model.set_params(random_state=1, n_jobs=n).fit_transform(rows) for n in (1, 2))
        assert_array_equal(one, two)
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002


@only(KERNEL_MODELS)
def test_pipeline_and_grid_search(model):
    rows, ring = make_circles(300, factor=0.3, noise=0.05, random_state=0)
    count = "n_clusters" if isinstance(model, KernelKMeans) else "n_components"
    pipeline = make_pipeline(model.set_params(**{count: 5}), LogisticRegression())
    search = GridSearchCV(pipeline, {f"{pipeline.steps[0][0]}__gamma_scale": [1e-6, 2]})
    assert list(search.fit(rows, ring).best_params_.values()) == [2]
    assert search.best_score_ > 0.95


def test_precomputed_in_cross_validation():
    rows, ring = make_circles(300, factor=0.3, noise=0.05, random_state=0)
    pipeline = make_pipeline(KCKPCA(5, kernel="precomputed"), LogisticRegression())
    assert cross_val_score(pipeline, dense_gram(rows, rows, gamma=3), ring).min() > 0.95


@only(KERNEL_MODELS)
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
def test_a_kernel_method_names_the_cause_and_keeps_the_model(model, settings, rows, cause):
    before = model.fit(X[:200]).transform(X[:5])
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
