import numpy as np
import pytest
import scipy.sparse
from graph_reference import assert_same_span
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_same_but_for_signs, normal
from sklearn.decomposition import PCA

from kcpca import CCIPCA

X = normal(6000, 9) * 0.6 ** np.arange(9) @ np.linalg.qr(normal(9, 9, 1))[0] + 50


def by_the_definition(rows, count, amnesia):
    vectors = np.zeros((count, rows.shape[1]))
    for t in range(2, len(rows) + 1):
        u, extra = rows[t - 1] - rows[:t].mean(axis=0), min(amnesia, t - 2)
        for v in vectors:
            if not v.any():
                v[:] = (
                    (1 + extra) / t * u * np.linalg.norm(u)
                )  # the update, with u as the direction
                break
            v[:] = (t - 1 - extra) / t * v + (1 + extra) / t * u * (u @ v) / np.linalg.norm(v)
            u = u - (u @ v) * v / (v @ v)
    return vectors


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("amnesia", [0, 2.5])
def test_it_is_its_definition(amnesia, convert):
    model, vectors = (
        CCIPCA(4, amnesia=amnesia).fit(convert(X[:300])),
        by_the_definition(X[:300], 4, amnesia),
    )
    assert_allclose(model.explained_variance_, np.linalg.norm(vectors, axis=1), rtol=1e-8)
    assert_same_but_for_signs(model.components_.T, np.linalg.qr(vectors.T)[0], 1e-8)
    assert_allclose(
        model.transform(convert(X)), (X - X[:300].mean(axis=0)) @ model.components_.T, atol=1e-10
    )


@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_it_approaches_pca(unit):
    model, exact = CCIPCA(3).fit(X * unit), PCA(3).fit(X)
    assert_same_span(model.components_.T, exact.components_.T, 0.05)
    assert_allclose(model.explained_variance_ / unit**2, exact.explained_variance_, rtol=0.06)
    assert_allclose(model.explained_variance_ratio_, exact.explained_variance_ratio_, rtol=0.06)
    back = model.inverse_transform(model.transform(X * unit)) / unit
    assert ((back - X) ** 2).sum() <= 1.01 * (
        (exact.inverse_transform(exact.transform(X)) - X) ** 2
    ).sum()


def test_batches_change_nothing_and_the_first_may_be_short():
    model = CCIPCA(3).partial_fit(X[:1])
    assert not model.transform(X[:2]).any()
    assert_array_equal(model.partial_fit(X[1:2]).components_.any(axis=1), [True, False, False])
    for batch in np.array_split(X[2:], 7):
        model.partial_fit(batch)
    assert_array_equal(model.components_, CCIPCA(3).fit(X).components_)
    assert model.n_samples_seen_ == 6000


@pytest.mark.parametrize(
    ("batch", "cause"),
    [(X[:9] * np.nan, "NaN"), (X[:9, :4], "features"), (X[:9] * 1e200, "overflows")],
)
def test_a_bad_batch_changes_nothing(batch, cause):
    model = CCIPCA().fit(X[:99])
    with pytest.raises(ValueError, match=cause):
        model.partial_fit(batch)
    assert_array_equal(model.partial_fit(X[99:200]).components_, CCIPCA().fit(X[:200]).components_)
