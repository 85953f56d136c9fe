"""Checks the extension's numbers against scikit-learn's kernels."""

import guest
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics.pairwise import pairwise_distances, pairwise_kernels

PADDING = np.nan  # between the rows: it must be neither read nor written


def padded(values, dtype):
    wide = np.full((*values.shape[:-1], values.shape[-1] + 3), PADDING, dtype)
    wide[..., 1:-2] = values
    return wide[..., 1:-2]


def random(dtype, *shape):
    return padded(np.random.default_rng(shape).standard_normal(shape), dtype)


def rows_for(name, dtype, *shape):
    rows = random(dtype, *shape)
    return np.abs(rows, out=rows) if name == "chi2" else rows


def exact(name, gamma, x, y):
    rows = x.astype(float), y.astype(float)
    if name.startswith("matern"):
        return Matern(gamma**-0.5, nu=int(name[-2]) / 2)(*rows)
    if name == "tanimoto":
        products = rows[0] @ rows[1].T
        return products / (pairwise_distances(*rows, "sqeuclidean") + products)
    return pairwise_kernels(*rows, metric=name, filter_params=True, gamma=gamma)


def assert_right(out, expected):
    tolerance = 2e-5 if out.dtype == np.float32 else 1e-12
    assert_allclose(out, expected, atol=tolerance * np.abs(expected[np.isfinite(expected)]).max())
    assert np.isnan(out.base[..., [0, -2, -1]]).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", guest.TYPES)
@pytest.mark.parametrize(("m", "n", "d"), [(1, 1, 1), (3, 2001, 8), (301, 97, 19), (70, 9000, 2)])
def test_gram_and_products(m, n, d, name, dtype):
    x, y, v, gammas = (
        rows_for(name, dtype, m, d),
        rows_for(name, dtype, n, d),
        random(dtype, n, 5),
        [0.02, 0.1, 0.3],
    )
    for other in y, x:
        guest.gram(name, 0.1, x, other, out := random(dtype, m, len(other)))
        assert_right(out, exact(name, 0.1, x, other))
    guest.products(name, np.array(gammas), x, y, v, out := random(dtype, 3, m, 5))
    assert_right(out, np.array([exact(name, gamma, x, y) @ v for gamma in gammas]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", guest.TYPES)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_step_of_kmeans(is_weighted, name, dtype):
    x, labels, out = rows_for(name, dtype, 1100, 4), np.arange(1100) % 3, random(dtype, 1100, 4)
    weights = (np.arange(1100) % 5 if is_weighted else np.ones(1100)).astype(dtype)
    shares, K = weights[:, None] * np.eye(3)[labels], exact(name, 0.1, x, x)
    shares /= shares.sum(axis=0)
    expected = K.diagonal()[:, None] - 2 * K @ shares + (shares.T @ K @ shares).diagonal()
    guest.kmeans_step(name, 0.1, x, labels, weights if is_weighted else None, out)
    assert_right(out, np.column_stack([expected, np.full(1100, np.inf)]))
    assert_array_equal(labels, out.argmin(axis=1))


@pytest.mark.parametrize(("offset", "weight"), [(1.7e9, 1), (0, 1e308)])
def test_kmeans_on_timestamps_and_with_huge_weights(offset, weight):
    x, labels, out = offset + np.c_[[0.0, 1, 10, 11]], np.array([0, 0, 1, 1]), np.empty((4, 2))
    guest.kmeans_step("linear", 0, x, labels, np.full(4, float(weight)), out)
    assert_array_equal(out, (x - offset - [0.5, 10.5]) ** 2)


X, OUT = np.ones((4, 2)), np.zeros((4, 4))


@pytest.mark.parametrize(
    ("call", "status"),
    [
        (lambda: guest.gram(11, 1, X, X, OUT), "bad argument"),
        (lambda: guest.gram("chi2", 1, X, -X, OUT), "bad argument"),
        (lambda: guest.gram("rbf", -1, X, X, OUT), "bad argument"),
        (lambda: guest.gram("rbf", 1, X, X, np.zeros((4, 3))), "bad argument"),
        (lambda: guest.gram("rbf", 1, X[::-1], X, OUT), "bad argument"),
        (lambda: guest.kmeans_step("rbf", 1, X, np.arange(1, 5), None, OUT), "bad argument"),
        (lambda: guest.kmeans_step("rbf", 1, X, np.arange(4), -np.ones(4), OUT), "bad argument"),
        (lambda: guest.gram("rbf", 1, X, X * np.nan, OUT), "not finite"),
        (
            lambda: guest.products("rbf", np.ones(1), X, X, OUT * np.nan, OUT[None] + 0),
            "not finite",
        ),
        (
            lambda: guest.kmeans_step(
                "linear", 0, np.c_[[1.2e154, 0, -1.2e154]], np.arange(3), None, np.eye(3)
            ),
            "not finite",
        ),
        (lambda: guest.gram("poly", 1e200, X, X, OUT.copy()), "not finite"),
        (lambda: guest.products("rbf", np.ones(1), X, X, OUT + 1e308, OUT[None] + 0), "not finite"),
    ],
)
def test_statuses(call, status):
    with pytest.raises(ValueError, match=status):
        call()
    assert not OUT.any()
