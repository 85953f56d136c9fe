"""Exact neighbours. test_process.py runs these on each other instruction set."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import LAYOUTS, normal
from routes import searches_taken, through_cells
from scipy.spatial.distance import cdist

from kcpca._engine import Progress
from kcpca._neighbours import Index
from kcpca.pairwise import kneighbors


def all_distances(X, Y, metric="euclidean"):
    distances = cdist(X, X if Y is None else Y, metric)
    if Y is None:
        np.fill_diagonal(distances, np.inf)
    return distances


def assert_exact(X, Y, count, metric="euclidean", convert=np.asarray):
    everything = all_distances(X, Y, metric)
    expected = np.argsort(everything, axis=1, kind="stable")[:, :count]
    distances, indices = kneighbors(
        convert(X), None if Y is None else convert(Y), n_neighbors=count, metric=metric
    )
    assert_array_equal(indices, expected)
    rtol = 1e-7 if distances.dtype == np.float32 else 1e-12
    assert_allclose(distances, np.take_along_axis(everything, expected, 1), rtol, 1e-15)


@given(
    n_x=st.integers(12, 700),
    n_y=st.none() | st.integers(11, 700),
    depth=st.sampled_from([1, 2, 5, 16, 17, 131]),
    count=st.integers(1, 11),
    dtype=st.sampled_from([np.float32, np.float64]),
    layout=st.sampled_from([*LAYOUTS.values(), scipy.sparse.csr_array]),
)
def test_any_shape_layout_and_dtype(n_x, n_y, depth, count, dtype, layout):
    Y = None if n_y is None else normal(n_y, depth, 1).astype(dtype)
    assert_exact(normal(n_x, depth).astype(dtype), Y, count, convert=layout)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("depth", "levels"), [(1, 1), (2, 2), (2, 30), (12, 2)])
def test_ties_go_by_index(depth, levels, convert, rng):
    X = rng.integers(levels, size=(2300, depth)).astype(float)
    assert_exact(X, None, 7, convert=convert)
    assert_exact(X[:1200], X, 7, convert=convert)


@pytest.mark.parametrize("depth", [3, 20])
@pytest.mark.parametrize("gap", [0, 30, 300, 1e4, 1e8])
def test_timestamps_and_distant_groups(gap, depth):
    assert_exact(normal(900, depth) + 1.7e9 + gap * (np.arange(900) % 2)[:, None], None, 5)


@given(
    n_x=st.integers(64, 900),
    n_y=st.none() | st.integers(64, 2500),
    depth=st.sampled_from([1, 3, 16, 17, 40, 131]),
    count=st.integers(1, 20),
    dtype=st.sampled_from([np.float32, np.float64]),
    layout=st.sampled_from([*LAYOUTS.values()]),
    cell_rows=st.sampled_from([3, 40, 700]),
)
def test_cells_of_any_shape(n_x, n_y, depth, count, dtype, layout, cell_rows):
    scales = 0.8 ** np.arange(depth)
    Y = None if n_y is None else (normal(n_y, depth, 1) * scales).astype(dtype)
    with through_cells(cell_rows):
        assert_exact((normal(n_x, depth) * scales).astype(dtype), Y, count, convert=layout)


@pytest.mark.parametrize("count", [1, 10, 250])
@pytest.mark.parametrize("depth", [2, 8, 30, 300])
def test_rows_that_cells_rule_out_are_never_wanted(depth, count, rng):
    """Tight groups along a curve, and strays that are far from it in the columns of no axis."""
    X = np.sin(rng.integers(40, size=(1357, 1)) / 9 * rng.random(depth)) + 1e3
    X += normal(1357, depth) * rng.choice([0.003, 0.05, 1], (1357, 1), p=[0.6, 0.39, 0.01])
    with through_cells(20, n_axes=depth // 7) as searches:
        assert_exact(X, None, count)
        assert_exact(X[::3] * 1.0001, X, count)
    assert {search.x.shape[1] for search in searches} == {depth // 7 + 1 if depth > 6 else depth}


@pytest.mark.parametrize("n_axes", [0, 5])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda X: X + 1.7e9 + 1e4 * (np.arange(len(X)) % 2)[:, None],
        lambda X: X + 1e8 * (np.arange(len(X)) % 2)[:, None],
        lambda X: np.repeat(X[:300], 4, axis=0) + 1e-9 * X,
        lambda X: np.round(X / 2),
        lambda X: X * 2.0**-700,
        lambda X: X * 10.0 ** np.linspace(-12, 12, len(X))[:, None],
    ],
    ids=["timestamps", "distant groups", "near copies", "ties", "tiny", "every scale"],
)
def test_cells_on_rows_that_float32_cannot_tell_apart(spoil, n_axes):
    X = spoil(normal(1200, 12))
    expected = kneighbors(X, n_neighbors=6)
    with through_cells(15, n_axes):
        np.testing.assert_equal(kneighbors(X, n_neighbors=6), expected)


def test_cells_serve_a_radius_and_other_classes(rng):
    X, classes = normal(1500, 12) * 0.7 ** np.arange(12), rng.integers(3, size=1500)
    everything = all_distances(X, None)
    with through_cells(30, n_axes=5):
        within = Index(X).within(None, 0.8, None).toarray()
        others = Index(X).nearest_by_class(classes, 4, False, None, Progress()).distances
    assert_allclose(within, np.where(everything <= 0.8, everything, 0))
    everything[classes == classes[:, None]] = np.inf
    assert_array_equal(others.indices.reshape(-1, 4), np.sort(np.argsort(everything)[:, :4]))


@pytest.mark.parametrize(("fall", "route"), [(0.6, "CellSearch"), (1, "TileSearch")])
def test_cells_are_taken_where_they_rule_rows_out(fall, route):
    with searches_taken() as searches:
        kneighbors(normal(6000, 40) * fall ** np.arange(40), n_neighbors=5)
    assert type(searches[-1]).__name__ == route


@pytest.mark.parametrize("order", [1, -1])
def test_a_few_rows_among_many_that_are_sorted(order, rng):
    Y = np.round(np.linspace(0, 50, 9000)[::order, None] + normal(9000, 12) / 3)
    with searches_taken() as searches:
        assert_exact(Y[rng.integers(9000, size=40)], Y, 7)
    assert searches[-1].has_foretaste


@pytest.mark.parametrize("depth", [1, 3])
def test_the_tree_with_many_copies_in_distant_groups(depth, rng):
    X = rng.integers(4, size=(2400, depth)) + 1e8 * rng.integers(2, size=(2400, 1))
    X[::7] += normal(343, depth)
    assert_exact(X, None, 9)
    assert_exact(X + 0.25, X, 9)


def test_differences_that_float32_cannot_see():
    X = np.repeat(normal(200, 20), 4, axis=0) + 1e-9 * normal(800, 20, 1)
    assert_exact(X, None, 6)


@pytest.mark.parametrize("scale", [2.0**-700, 2.0**-200, 2.0**200, 2.0**700])
def test_extreme_units(scale):
    X = normal(400, 12)
    distances, indices = kneighbors(X, n_neighbors=3)
    np.testing.assert_equal(kneighbors(X * scale, n_neighbors=3), (distances * scale, indices))


@pytest.mark.parametrize("size", [1e30, 1e200])
def test_one_huge_row(size):
    X = normal(500, 12)
    X[7, 0] = size
    rest = np.delete(np.arange(500), 7)
    expected = np.argsort(all_distances(X, None), axis=1)[rest, :4]
    assert_array_equal(kneighbors(X, n_neighbors=4)[1][rest], expected)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("metric", ["cosine", "cityblock"])
def test_other_metrics(metric, convert):
    assert_exact(normal(500, 9), None, 4, metric, convert)
    assert_exact(normal(50, 9), normal(300, 9, 1), 4, metric, convert)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_cosines_with_rows_of_zeros(convert):
    X = convert(np.array([[0.0, 0], [0, 0], [3, 0], [-1, 0]]))
    distances, _ = kneighbors(X, n_neighbors=3, metric="cosine")
    assert_allclose(distances, [[1, 1, 1], [1, 1, 1], [1, 1, 2], [1, 1, 2]])


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("depth", "metric", "radius"),
    [
        (2, "euclidean", 0),
        (2, "euclidean", 5),
        (12, "euclidean", 25),
        (12, "euclidean", np.inf),
        (6, "cosine", 0.0501),
    ],
)
def test_a_radius(depth, metric, radius, convert, rng):
    X = rng.integers(1, 30, size=(1100, depth)).astype(float)
    for new in None, X[:1000] + 1:
        graph = Index(convert(X), metric).within(new if new is None else convert(new), radius, None)
        expected = all_distances(X, None, metric) if new is None else cdist(new, X, metric)
        is_near = (expected <= radius) & np.isfinite(expected)
        assert_array_equal(graph.tocoo().coords, np.nonzero(is_near))
        assert_allclose(graph.data, expected[is_near], atol=1e-14)


def test_any_number_of_threads_gives_the_same_bits():
    X = normal(5000, 20)
    np.testing.assert_equal(*(kneighbors(X, n_neighbors=5, n_jobs=n) for n in (1, 2)))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"n_neighbors": 9}, "n_neighbors=9 is more than the 8 rows"),
        ({"n_neighbors": 0}, "n_neighbors"),
        ({"n_neighbors": 1, "Y": np.eye(2)}, "columns"),
        ({"n_neighbors": 1, "Y": [[np.nan] * 3]}, "NaN"),
        ({"n_neighbors": 1, "recall": 95}, r"recall must be None or in \(0, 1\]"),
        ({"n_neighbors": 1, "metric": "near"}, "metric"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        kneighbors(normal(9, 3), **arguments)


def test_too_many_neighbours_are_refused_at_once():
    with pytest.raises(MemoryError, match=r"GB.*n_neighbors"):
        kneighbors(normal(2_000_000, 1), n_neighbors=500_000)
