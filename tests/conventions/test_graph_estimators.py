"""What the graph estimators and CCIPCA owe to scikit-learn's conventions, and to their input."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
import sklearn.manifold
from numpy.testing import assert_allclose, assert_array_equal
from reference import normal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import kcpca

X, Y = normal(1100, 3) * [3, 2, 1], np.arange(1100) % 3
DEFAULTS = [
    kcpca.CCIPCA(),
    kcpca.Isomap(),
    kcpca.LocalDiscriminantEmbedding(),
    kcpca.LocalityPreservingProjection(),
    kcpca.LocallyLinearEmbedding(),
    kcpca.NeighborhoodPreservingEmbedding(),
    kcpca.SpectralClustering(random_state=0),
    kcpca.SpectralEmbedding(),
]
each = pytest.mark.parametrize("model", DEFAULTS, ids=lambda model: type(model).__name__)
pytestmark = pytest.mark.filterwarnings("ignore:.*not fully connected")


def result(model, rows):
    return model.transform(rows) if hasattr(model, "transform") else model.predict(rows)


@parametrize_with_checks(
    [
        *DEFAULTS,
        kcpca.SpectralEmbedding(affinity="rbf", gamma="variance"),
        kcpca.Isomap(n_landmarks=8),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "name",
    [
        "cluster.SpectralClustering",
        "cluster.spectral_clustering",
        "manifold.SpectralEmbedding",
        "manifold.spectral_embedding",
        "manifold.Isomap",
        "manifold.LocallyLinearEmbedding",
        "manifold.locally_linear_embedding",
    ],
)
def test_a_drop_in_has_scikit_learns_parameters_and_attributes(name):
    package, name = name.split(".")
    ours, theirs = (getattr(getattr(library, package), name) for library in (kcpca, sklearn))
    mine = [p.replace(annotation=p.empty) for p in inspect.signature(ours).parameters.values()]
    original = list(inspect.signature(theirs).parameters.values())
    assert mine[: len(original)] == original
    if inspect.isclass(ours):
        model = ours().fit(X[:99])
        assert all(hasattr(model, a) for a in vars(theirs().fit(X[:99])) if a.endswith("_"))


@each
def test_timestamps(model):
    far = X[:300] + 1.7e9
    near = far - 1.7e9
    expected = result(clone(model).fit(near, Y[:300]), near)
    assert_allclose(result(clone(model).fit(far, Y[:300]), far), expected, atol=1e-4)


@each
def test_frames(model):
    frame, model = pd.DataFrame(X, columns=list("abc")), clone(model)
    if hasattr(model, "transform"):
        scores = model.set_output(transform="pandas").fit_transform(frame, Y)
        assert list(scores.columns) == [f"{type(model).__name__.lower()}{i}" for i in range(2)]
    with pytest.raises(ValueError, match="feature names"):
        result(model.fit(frame, Y), frame[["b", "a", "c"]])


@each
def test_the_model_outlives_its_rows_and_a_failed_fit(model):
    rows, model = X[:300].copy(), clone(model)
    before, rows[:] = result(model.fit(rows, Y[:300]), X), 0
    with pytest.raises(ValueError, match="n_components"):
        model.set_params(n_components=0).fit(X[:, :2], Y)
    with pytest.raises(ValueError, match="NaN"):
        model.set_params(n_components=1).fit(X * np.nan, Y)
    assert_array_equal(result(model, X), before)


@each
def test_it_is_quiet_and_repeatable(model, capfd):
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    first = result(clone(model).fit(X, Y), X)
    assert capfd.readouterr() == ("", "")
    assert_array_equal(result(clone(model).set_params(verbose=True).fit(X, Y), X), first)
    out, err = capfd.readouterr()
    assert not out
    assert "100%" in err
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002


@each
def test_each_parameter_is_checked_and_named(model):
    unused = {"radius", "weight", "metric", "n_neighbors"} if "Clustering" in str(model) else set()
    unused |= {"radius", "gamma"} if "SpectralEmbedding" in str(model) else set()
    for name in model.get_params().keys() - unused:
        with pytest.raises((ValueError, TypeError), match=name):
            clone(model).set_params(**{name: "nonsense"}).fit(X[:50], Y[:50])
