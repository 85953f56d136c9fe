"""Nystroem, against scikit-learn's and against the kernel matrix."""

import dask.array
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import dense_gram, normal
from sklearn import kernel_approximation

from kcpca import Nystroem
from kcpca.pairwise import estimate_gamma

X, NEW = np.abs(normal(300, 12)), np.abs(normal(20, 12, 1))


def misfit(model, rows, **kernel):
    Z = model.fit_transform(rows)
    return np.abs(Z @ Z.T - dense_gram(rows, rows, **kernel)).mean()


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"kernel": "poly", "degree": 2, "kernel_params": {"coef0": 3, "degree": 5, "gamma": 0.2}},
        {"kernel": "sigmoid", "gamma": 0.1},
        {"kernel": "laplacian"},
        {"kernel": "chi2"},
        {"kernel": "additive_chi2"},
    ],
    ids=lambda settings: settings.get("kernel", "rbf"),
)
def test_the_features_are_scikit_learns(settings, convert):
    settings = settings | {"n_components": 30, "random_state": 4}
    ours, theirs = Nystroem(**settings).fit(convert(X)), kernel_approximation.Nystroem(**settings)
    assert_allclose(ours.transform(convert(NEW)), theirs.fit(X).transform(NEW), atol=1e-8)
    assert_array_equal(ours.component_indices_, theirs.component_indices_)
    assert_allclose(ours.normalization_, theirs.normalization_, atol=1e-6)


def test_a_precomputed_kernel_gives_what_the_rows_give():
    given = Nystroem("precomputed", n_components=30, random_state=0).fit(dense_gram(X, X))
    own = Nystroem(n_components=30, random_state=0).fit(X)
    assert_allclose(given.transform(dense_gram(NEW, X)), own.transform(NEW), atol=1e-9)


def test_k_means_landmarks_approximate_better():
    errors = [
        misfit(Nystroem(n_components=25, landmarks=way, random_state=0), X)
        for way in ("random", "k-means")
    ]
    assert errors[1] < 0.6 * errors[0]


def test_few_distinct_rows_still_give_every_column():
    model = Nystroem(n_components=9, landmarks="k-means", random_state=0)
    assert misfit(model, X[np.arange(200) % 4]) < 1e-9
    assert model.transform(NEW).shape == (20, 9)


def test_given_landmarks_and_a_named_gamma():
    model = Nystroem(gamma="median", gamma_scale=2, landmarks=NEW).fit(X)
    assert model.gamma_ == 2 * estimate_gamma(X, "median")
    assert model.component_indices_ is None
    products = model.transform(X) @ model.transform(NEW).T
    assert_allclose(products, dense_gram(X, NEW, gamma=model.gamma_), atol=1e-10)


def test_float32_does_not_magnify_its_rounding():
    rows = np.repeat(normal(150, 2), 2, axis=0).astype(np.float32)
    assert misfit(Nystroem(n_components=200, random_state=0), rows) < 1e-4


def test_a_dask_array_stays_lazy():
    model = Nystroem(n_components=30, random_state=0)
    lazy = model.fit_transform(dask.array.from_array(X, (70, 12)))
    assert_allclose(lazy.compute(), model.fit_transform(X), atol=1e-10)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"landmarks": "best"}, "landmarks must be one of"),
        ({"landmarks": NEW[:, :3]}, "landmarks has 3 columns"),
        ({"landmarks": pd.DataFrame(NEW, columns=list("lkjihgfedcba"))}, "same order"),
        ({"n_components": 0}, "n_components"),
        ({"kernel_params": {"gamma": -1}}, "gamma"),
    ],
)
def test_bad_parameters_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        Nystroem(**settings).fit(pd.DataFrame(X, columns=list("abcdefghijkl")))
