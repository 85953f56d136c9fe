"""KCKPCA on so few rows that the exact solver is the quicker way."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import centred, dense_gram, leading_eigenvalues, true_error
from routes import taking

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


@taking("exact")
def test_they_are_split_only_on_request(digits):
    whole = KCKPCA(random_state=0).fit(digits[:500])
    assert_array_equal(whole.subset_labels_, np.zeros(500))
    assert_array_equal(whole.subset_ranks_, [500])
    split = KCKPCA(n_subsets=4, random_state=0).fit(digits[:500])
    assert_array_equal(np.unique(split.subset_labels_), np.arange(4))
    assert len(split.subset_ranks_) == 4


@taking("landmarks")
def test_more_of_them_take_landmarks(rng):
    assert KCKPCA(random_state=0).fit(rng.random((4000, 3))).n_landmarks_ < 200
