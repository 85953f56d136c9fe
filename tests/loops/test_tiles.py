"""Kernel values and their epilogues. test_process.py runs these on each other instruction set."""

from decimal import Decimal, localcontext
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import ALL_KERNELS, LAYOUTS, dense_gram, dense_kpca, in_domain, normal, precise_gram

from kcpca import KernelPCA
from kcpca._engine import Engine, Kernel
from kcpca._typing import StoredGram
from kcpca.pairwise import gram, kernel_diagonal, kernel_matmul

BOUNDS = {np.float64: 1e-12, np.float32: 1e-5}
both_precisions = pytest.mark.parametrize("dtype", BOUNDS)


def assert_accurate(values, exact, dtype):
    assert values.dtype == dtype
    assert_allclose(values, exact, rtol=0, atol=BOUNDS[dtype] * max(1, np.abs(exact).max()))


@given(
    n_x=st.integers(1, 140),
    n_y=st.integers(1, 210),
    depth=st.sampled_from([1, 2, 3, 7, 8, 9, 16, 17, 33, 129]),
    n_columns=st.integers(1, 20),
    kernel=st.sampled_from(ALL_KERNELS),
    dtype=st.sampled_from(list(BOUNDS)),
    layout=st.sampled_from(list(LAYOUTS)),
    gamma=st.sampled_from([None, 1e-3, 0.7, "each"]),
)
def test_any_shape_layout_and_dtype(n_x, n_y, depth, n_columns, kernel, dtype, layout, gamma):
    arrays = normal(n_x, depth), normal(n_y, depth, 1), normal(n_y, n_columns, 2) / n_y
    X, Y, V = (LAYOUTS[layout](in_domain(array, kernel).astype(dtype)) for array in arrays)
    gamma = np.arange(depth) % 3 / depth if gamma == "each" else gamma
    settings = {"kernel": kernel, "gamma": gamma}
    K, own = precise_gram(X, Y, **settings), precise_gram(Y, Y, **settings)
    assert_accurate(gram(X, Y, **settings), K, dtype)
    assert_accurate(gram(Y, **settings), own, dtype)
    assert_accurate(kernel_matmul(X, Y, V, **settings), K @ V, dtype)
    assert_accurate(kernel_matmul(Y, None, V, **settings), own @ V, dtype)
    assert_accurate(kernel_diagonal(Y, **settings), own.diagonal(), dtype)


@both_precisions
@pytest.mark.parametrize("kernel", ALL_KERNELS)
@pytest.mark.parametrize(
    "shape",
    [
        (1, 1, 1),
        (1, 20_001, 5),
        (4, 97, 33),
        (2, 1001, 16),
        (5, 9001, 3),
        (1301, 7, 18),
        (67, 131, 1031),
    ],
)
def test_awkward_shapes(shape, kernel, dtype):
    n_x, n_y, depth = shape
    X, Y = (in_domain(normal(n, depth, n), kernel).astype(dtype) for n in (n_x, n_y))
    K, V = precise_gram(X, Y, kernel), (normal(n_y, 7, 2) / n_y).astype(dtype)
    assert_accurate(gram(X, Y, kernel=kernel), K, dtype)
    for columns in V, np.asfortranarray(V):
        assert_accurate(kernel_matmul(X, Y, columns, kernel=kernel), K @ V, dtype)


@both_precisions
@pytest.mark.parametrize("n_rows", [97, 290, 1500])
def test_symmetric_schedule(n_rows, dtype):
    X, V = normal(n_rows, 21).astype(dtype), (normal(n_rows, 13, 1) / n_rows).astype(dtype)
    K, exact = gram(X), dense_gram(X, X)
    assert_accurate(K, exact, dtype)
    assert_array_equal(K, K.T)
    assert_array_equal(K.diagonal(), 1)
    assert_accurate(kernel_matmul(X, None, V), exact @ V, dtype)
    stored, engine = (
        StoredGram(K),
        Engine(Kernel("precomputed"), K.itemsize == 4),
    )
    assert_accurate(engine.matmul(stored, stored, V).astype(dtype), exact @ V, dtype)
    assert_accurate(
        np.triu(Engine(Kernel("rbf", 1 / 21), K.itemsize == 4).gram(X, X, K * 0, True)),
        np.triu(exact),
        dtype,
    )


@both_precisions
@pytest.mark.parametrize("reach", [0.3, 3, 10, 100, 300, 1e4, 1e8])
@pytest.mark.parametrize(
    ("kernel", "depth"), [("rbf", 3), ("rbf", 20), ("rbf", 300), ("matern12", 20), ("matern32", 20)]
)
def test_close_pairs_far_from_the_centre(kernel, reach, depth, dtype):
    X = normal(120, depth) / np.sqrt(depth) / 10 + np.sqrt(reach / depth) * np.resize(
        [[1], [-1]], (120, 1)
    )
    X = X.astype(dtype)
    for gamma in [1, np.linspace(0.5, 1, depth)][: 1 + (reach < 1e8 or dtype == np.float32)]:
        values = gram(X, X.copy(), kernel=kernel, gamma=gamma)
        assert_accurate(values, precise_gram(X, X, kernel, gamma), dtype)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "matern12", "matern52"])
def test_timestamps_and_distant_groups(kernel):
    for X in normal(200, 3) + 1.7e9, np.vstack([normal(100, 3), normal(100, 3, 1) + 1e8]):
        assert_accurate(gram(X, kernel=kernel), precise_gram(X, X, kernel), np.float64)


@both_precisions
@pytest.mark.parametrize("scale", [1e-25, 1e25])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "cosine", "matern32", "tanimoto"])
def test_extreme_units(kernel, scale, dtype):
    X, gamma = (normal(30, 5) * scale).astype(dtype), 0.2 / scale**2
    X[0] = 0
    assert_accurate(gram(X, kernel=kernel, gamma=gamma), precise_gram(X, X, kernel, gamma), dtype)


@both_precisions
@pytest.mark.parametrize("degree", [0, 1, 2, 5, 2.5])
def test_degrees(degree, dtype):
    X = np.abs(normal(41, 5)).astype(dtype)
    assert_accurate(
        gram(X, kernel="poly", degree=degree), precise_gram(X, X, "poly", None, degree), dtype
    )


MAGNIFYING = {
    "steep": {"kernel": "sigmoid", "gamma": 300},
    "offset": {"kernel": "sigmoid", "gamma": 300, "coef0": -300},
    "high": {"kernel": "poly", "gamma": 0.5, "coef0": 0.5, "degree": 400},
    "cancelling": {"kernel": "poly", "gamma": 300, "coef0": -300},
}


def magnified_rows(name, n_rows, seed):
    """Of unit length. With a negative coef0 they are close together, so that it cancels."""
    rows = normal(n_rows, 20, seed) + (0 if name == "steep" else 30)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


@pytest.mark.parametrize("name", MAGNIFYING)
@pytest.mark.parametrize("n_x", [3, 130])
def test_kernels_that_magnify_the_rounding_of_a_product(name, n_x):
    X, Y, settings = magnified_rows(name, n_x, 0), magnified_rows(name, 601, 1), MAGNIFYING[name]
    K, own = dense_gram(X, Y, **settings), dense_gram(Y, Y, **settings)
    V = np.eye(601, dtype=np.float32)
    assert_accurate(gram(X, Y, **settings), K, np.float32)
    assert_accurate(gram(Y, **settings), own, np.float32)
    assert_accurate(kernel_matmul(X, Y, V, **settings), K, np.float32)
    assert_accurate(kernel_matmul(Y, None, V, **settings), own, np.float32)
    assert_accurate(kernel_diagonal(Y, **settings), own.diagonal(), np.float32)


@pytest.mark.parametrize("side", [0, 1])
def test_one_long_row_on_either_side_of_the_sigmoid(side):
    rows = [normal(150, 2).astype(np.float32), normal(200, 2, 1).astype(np.float32)]
    rows[side][-1], rows[1 - side][:, 1] = (3e4, -3e4 - 1), rows[1 - side][:, 0]
    assert_accurate(gram(*rows, kernel="sigmoid"), dense_gram(*rows, "sigmoid"), np.float32)


@pytest.mark.parametrize("name", ["offset", "high"])
def test_an_estimator_with_such_a_kernel(name):
    X, new = magnified_rows(name, 60, 0), magnified_rows(name, 50, 1)
    K, across = dense_gram(X, X, **MAGNIFYING[name]), dense_gram(new, X, **MAGNIFYING[name])
    values, vectors = dense_kpca(K, 2)
    across += K.mean() - K.mean(axis=0) - across.mean(axis=1, keepdims=True)
    scores = KernelPCA(2, **MAGNIFYING[name]).fit(X).transform(new)
    assert_allclose(scores, across @ vectors / np.sqrt(values), rtol=0, atol=1e-6)


def test_values_beyond_float32_are_refused_though_made_in_float64():
    X, settings = np.ones((9, 2), np.float32), {"kernel": "poly", "degree": 200}
    for call in partial(gram, X), partial(kernel_matmul, X, None, X):
        with pytest.raises(ValueError, match="overflows"):
            call(**settings)


def test_loading_the_compiled_modules_leaves_subnormals_alone():
    """A module that is linked with -ffast-math flushes them to zero, for the whole process."""
    assert (np.array([np.finfo(np.float64).tiny]) / 2).view(np.int64) == 1 << 51


@pytest.mark.parametrize(("dtype", "bound"), [(np.float32, 7e-7), (np.float64, 2e-15)])
def test_relative_error_of_the_vector_exp(dtype, bound):
    t = np.concatenate([np.linspace(0, 120, 20001), np.geomspace(1e-30, 1, 999)]).astype(dtype)
    powers = np.exp2(-t.astype(np.longdouble))  # no product rounds, even where that is float64
    less_one = np.expm1(-t.astype(np.longdouble) * np.log(np.longdouble(2)))
    for drop_constant, exact in (False, powers), (True, less_one):
        kernel = Kernel("laplacian", np.log(2), drop_constant=drop_constant)
        values = Engine(kernel, dtype == np.float32).gram(t[:, None], np.zeros((1, 1), dtype))
        assert_allclose(values[:, 0], exact, rtol=bound)
    assert gram(np.array([[0], [1e3]], dtype))[0, 1] == 0


@pytest.mark.parametrize(("kernel", "degree"), [("poly", 3), ("poly", 1.5), ("sigmoid", 3)])
def test_dropped_constant_keeps_its_digits(kernel, degree):
    X, slope = normal(20, 4), degree * 2 ** (degree - 1) if kernel == "poly" else np.cosh(2) ** -2
    values = Engine(Kernel(kernel, 1e-14, degree, 2, drop_constant=True)).gram(X, X)
    assert_allclose(values, slope * 1e-14 * X @ X.T, rtol=1e-10)


@pytest.mark.parametrize(("dtype", "bound"), [(np.float32, 1e-5), (np.float64, 1e-13)])
@pytest.mark.parametrize("order", [1, 3, 5])
def test_matern_less_one_keeps_its_digits(order, dtype, bound):
    lengths = np.geomspace(1e-9, 30, 200).astype(dtype)
    with localcontext(prec=60):
        roots = [Decimal(float(length)) * Decimal(order).sqrt() for length in lengths]
        exact = [(1 + r * (order > 1) + r * r / 3 * (order > 3)) * (-r).exp() - 1 for r in roots]
    engine = Engine(Kernel(f"matern{order}2", drop_constant=True), dtype == np.float32)
    values = engine.gram(lengths[:, None], np.zeros((1, 1), dtype))
    assert_allclose(values[:, 0], np.array(exact, float), rtol=bound)


@pytest.mark.parametrize(("float32", "atol"), [(False, 1e-10), (True, 2e-3)])
@pytest.mark.parametrize("n_x", [1, 70, 2100])
def test_fused_passes(n_x, float32, atol, rng):
    X, Y, V = normal(n_x, 5) + 1e6, normal(203, 5, 1) + 1e6, normal(203, 7, 2) / 10
    weights, offset = rng.random(n_x), rng.random(7)
    engine, K = Engine(Kernel("rbf", 0.2), float32), dense_gram(X, Y)

    both, gains, out = K @ V - offset, rng.random(6), np.empty((n_x, 4))
    images, explained = engine.power_step(X, Y, V, offset, gains, weights, out)
    assert_allclose(out, both[:, :4], atol=atol)
    assert_allclose(explained, both[:, :-1] ** 2 @ gains + 2 * both[:, -1], atol=atol)
    both[:, -1] = 1
    assert_allclose(images, K.T @ (weights[:, None] * both), atol=atol)

    labels, least, sums = engine.assign(X, Y, V, offset, 0, weights, with_sums=True)
    assert_allclose(least, (offset - 2 * K @ V).min(axis=1), atol=atol)
    assert_array_equal(labels, (offset - 2 * K @ V).argmin(axis=1))
    members = weights[:, None] * np.eye(7)[labels]
    assert_allclose(sums, K.T @ members, atol=atol)
    assert_allclose(engine.matmul_sparse(Y, X, labels[None], weights[None], 7), sums, atol=atol)


@both_precisions
@pytest.mark.parametrize("shape", [(3000, None), (3000, 700), (40, 30_000)])
def test_same_bits_on_any_thread_count(shape, dtype):
    X = normal(shape[0], 19).astype(dtype)
    Y = shape[1] and normal(shape[1], 19, 1).astype(dtype)
    V = normal(shape[1] or shape[0], 5, 2).astype(dtype)
    assert_array_equal(kernel_matmul(X, Y, V, n_jobs=1), kernel_matmul(X, Y, V, n_jobs=2))
