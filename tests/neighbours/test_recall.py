"""Approximate neighbours, against scikit-learn's brute force."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import normal
from routes import searches_taken, through_cells
from sklearn.neighbors import NearestNeighbors

import kcpca
from kcpca._neighbours import Index
from kcpca._neighbours.probing import ProbingSearch
from kcpca._neighbours.recall import Effort
from kcpca.pairwise import kneighbors

N = 6000
SMOOTH = normal(N, 24) * 0.93 ** np.arange(24)
GROUPS = np.random.default_rng(1).integers(20, size=N)
ROWS = {
    "smooth": SMOOTH,
    "noise": normal(N, 24),
    "unequal densities": (SMOOTH * 3.0 ** -(GROUPS % 7)[:, None] + 9 * normal(20, 24, 1)[GROUPS]),
    "ties": np.round(SMOOTH / 1.5),
    "outliers": SMOOTH * np.where(GROUPS == 0, 30, 1)[:, None],
}


def approximately(**choices):
    return through_cells(40, prefers_sampling=True, **choices)


def true_recall(X, Y, distances, indices, metric="euclidean"):
    """The answer's distances must be those of its rows, in order, and no row may come twice."""
    count, others = indices.shape[1], X if Y is None else Y
    if metric == "euclidean":
        assert_allclose(distances, np.linalg.norm(X[:, None] - others[indices], axis=2))
    assert (np.diff(distances) >= 0).all()
    assert (np.diff(np.sort(indices)) > 0).all()
    assert Y is not None or (indices != np.arange(len(X))[:, None]).all()
    search = NearestNeighbors(n_neighbors=count, metric=metric, algorithm="brute").fit(others)
    farthest = search.kneighbors(None if Y is None else X)[0][:, -1:]
    return np.mean(distances <= farthest * (1 + 1e-7))


@pytest.mark.parametrize(("recall", "n_axes"), [(0.8, 0), (0.95, 15)])
@pytest.mark.parametrize("kind", ROWS)
def test_the_recall_is_kept_and_measured(kind, recall, n_axes):
    with approximately(n_axes=n_axes) as searches:
        distances, indices, measured = Index(ROWS[kind], recall=recall).nearest(None, 10, None)
    (search,) = searches
    assert search.effort is not None
    found = true_recall(ROWS[kind], None, distances, indices)
    assert recall <= found < 1
    assert measured == pytest.approx(found, abs=0.3 * (1 - recall))


def test_a_pair_serves_both_its_rows():
    """So the rows among themselves need less reach than copies of them would."""
    with approximately() as searches:
        kneighbors(ROWS["noise"], n_neighbors=10, recall=0.9)
        kneighbors(ROWS["noise"].copy(), ROWS["noise"], n_neighbors=11, recall=0.9)
    assert searches[0].effort.reach < 0.85 * searches[1].effort.reach


def test_visits_may_come_in_batches(monkeypatch):
    with approximately():
        at_once = kneighbors(SMOOTH, n_neighbors=6, recall=0.8)
        monkeypatch.setattr("kcpca._neighbours.probing.VISITS_PER_BATCH", 9000)
        np.testing.assert_equal(kneighbors(SMOOTH, n_neighbors=6, recall=0.8), at_once)


@pytest.mark.parametrize("effort", [Effort(0.01, 1), None])
def test_a_search_that_falls_short_is_done_again_exactly(monkeypatch, effort):
    monkeypatch.setattr(ProbingSearch, "_least_effort", lambda *_: effort)
    with approximately() as searches:
        distances, indices, measured = Index(SMOOTH, recall=0.9).nearest(None, 10, None)
    assert [search.is_exact for search in searches] == [False, True]
    assert measured == true_recall(SMOOTH, None, distances, indices) == 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_new_rows_of_another_kind(metric):
    new = normal(2000, 24, 2) + 1
    with approximately():
        found = kneighbors(new, SMOOTH, n_neighbors=8, metric=metric, recall=0.9)
    assert 0.9 <= true_recall(new, SMOOTH, *found, metric) < 1


def test_a_training_row_always_finds_itself():
    with approximately(n_axes=7):
        indices = kneighbors(SMOOTH[::2], SMOOTH, n_neighbors=5, recall=0.5)[1]
    assert_array_equal(indices[:, 0], np.arange(0, N, 2))


def test_more_neighbours_than_a_cell_holds():
    with approximately():
        found = kneighbors(SMOOTH[:2000], n_neighbors=150, recall=0.3)
    assert true_recall(SMOOTH[:2000], None, *found) >= 0.3


@pytest.mark.parametrize("kind", ["smooth", "ties"])
def test_any_number_of_threads_gives_the_same_bits(kind):
    with approximately():
        found = [kneighbors(ROWS[kind], n_neighbors=6, recall=0.8, n_jobs=n) for n in (1, 2)]
    np.testing.assert_equal(*found)


@pytest.mark.parametrize(
    "index",
    [
        Index(SMOOTH[:900], recall=0.5),
        Index(SMOOTH[:900], "manhattan", recall=0.5),
        Index(scipy.sparse.csr_array(SMOOTH[:900]), recall=0.5),
    ],
    ids=["few", "manhattan", "sparse"],
)
def test_other_searches_stay_exact(index):
    exact = index._replace(recall=None)
    np.testing.assert_equal(index.nearest(None, 4, None), exact.nearest(None, 4, None))


def test_many_rows_are_searched_approximately_by_the_costs_alone():
    X = normal(20_000, 24) * 0.9 ** np.arange(24)
    with searches_taken() as searches:
        assert 0.9 <= Index(X, recall=0.9).nearest(None, 10, None).recall < 1
    assert searches[-1].effort is not None


@pytest.mark.parametrize(
    "model",
    [
        kcpca.Isomap(n_neighbors=8, n_landmarks=20),
        kcpca.KNeighborsTransformer(),
        kcpca.LocalDiscriminantEmbedding(),
        kcpca.LocalityPreservingProjection(),
        kcpca.LocallyLinearEmbedding(n_neighbors=8),
        kcpca.NeighborhoodPreservingEmbedding(),
        kcpca.SpectralClustering(3, affinity="nearest_neighbors"),
        kcpca.SpectralEmbedding(n_neighbors=8),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_estimator_on_neighbours_takes_a_recall(model):
    X, y = SMOOTH[:1500], np.arange(1500) % 2
    assert model.set_params(recall=None).fit(X, y).recall_ == 1
    with approximately():
        assert 0.8 <= model.set_params(recall=0.8).fit(X, y).recall_ < 1
