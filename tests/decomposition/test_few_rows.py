"""KCKPCA on so few rows that it leaves steps out, or takes the exact solver."""

from importlib import import_module
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import centred, dense_gram, leading_eigenvalues, true_error
from routes import forced_to, taking

from kcpca import KCKPCA


@pytest.mark.parametrize(("dtype", "rounding"), [("float64", 1e-8), ("float32", 1e-5)])
@pytest.mark.parametrize("count", [2, 50])
def test_they_are_solved_exactly(count, dtype, rounding, digits):
    X, model = digits[:1200].astype(dtype), KCKPCA(count, random_state=0)
    with taking("exact"):
        Z = model.fit_transform(X)
    K = centred(dense_gram(digits[:1200], digits[:1200], "rbf", model.gamma_))
    assert Z.dtype == dtype
    assert max(true_error(K, Z), model.approximation_error_) < rounding
    assert_allclose(model.eigenvalues_, leading_eigenvalues(K, count), rtol=rounding)
    assert_allclose(model.transform(X), Z, atol=rounding, rtol=0)


@pytest.mark.parametrize(("count", "gamma_scale"), [(15, 1), (20, 1), (5, 1e-2)])
@taking("exact")
def test_components_near_rounding_keep_tol(count, gamma_scale, rng):
    X, model = rng.random((300, 1)), KCKPCA(count, gamma_scale=gamma_scale, random_state=0)
    Z = model.fit_transform(X)
    K = np.expm1(-model.gamma_ * (X - X.T) ** 2)
    assert true_error(centred(K), Z[:, Z.any(axis=0)]) < model.tol


@taking("exact")
def test_they_are_split_only_on_request(digits):
    whole = KCKPCA(random_state=0).fit(digits[:500])
    assert_array_equal(whole.subset_labels_, np.zeros(500))
    assert_array_equal(whole.subset_ranks_, [500])
    split = KCKPCA(n_subsets=4, random_state=0).fit(digits[:500])
    assert_array_equal(np.unique(split.subset_labels_), np.arange(4))
    assert len(split.subset_ranks_) == 4
    equal = KCKPCA(n_subsets=5, partition="equal", random_state=0).fit(digits[:500])
    assert_array_equal(np.bincount(equal.subset_labels_), [100] * 5)


@pytest.mark.parametrize("n_rows", [500, 2100])
def test_each_subset_has_a_rank(n_rows, rng):
    labels = np.append(np.zeros(n_rows - 3, int), [1, 2, 3])
    model = KCKPCA(n_landmarks="all", partition=labels, random_state=0).fit(rng.random((n_rows, 3)))
    assert_array_equal(model.subset_labels_, labels)
    assert model.subset_ranks_[0] > 0
    assert_array_equal(model.subset_ranks_[1:], [0, 0, 0])


@taking("landmarks")
def test_more_of_them_take_landmarks(rng):
    assert KCKPCA(random_state=0).fit(rng.random((4000, 3))).n_landmarks_ < 200


@pytest.mark.parametrize(("n_columns", "is_corrected"), [(2, False), (12, True)])
def test_the_correction_is_left_out_where_the_landmarks_are_plenty(n_columns, is_corrected, rng):
    X, model = rng.normal(size=(3000, n_columns)), KCKPCA(4, random_state=0)
    module = import_module("kcpca._kpca.galerkin")
    with forced_to("landmarks"), mock.patch.object(module, "regress", wraps=module.regress) as spy:
        Z = model.fit_transform(X)
    assert spy.called == is_corrected
    assert true_error(centred(dense_gram(X, X, "rbf", model.gamma_)), Z) <= model.tol
