import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import KERNELS, cluster_distances, dense_gram, naive_kmeans, normal
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score

from kcpca import KernelKMeans

X = normal(900, 4) + 1
START = np.random.default_rng(0).integers(5, size=900)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("kernel", KERNELS)
def test_exact_is_the_papers_iteration(kernel, convert):
    model = KernelKMeans(5, kernel=kernel, gamma=0.05, init=START).fit(convert(X))
    K = dense_gram(X, X, kernel, 0.05)
    assert_array_equal(model.labels_, naive_kmeans(K, START))
    distances = cluster_distances(K, model.labels_)
    assert_allclose(model.inertia_, distances.min(axis=1).sum())
    assert_allclose(model.transform(X) ** 2, np.maximum(distances, 0), atol=1e-10)
    assert_allclose(model.score(X), -model.inertia_)
    assert_array_equal(model.predict(X), model.labels_)


def test_stopping_early_keeps_labels_and_predict_in_step():
    model = KernelKMeans(5, gamma=0.2, init=START, max_iter=3).fit(X)
    assert model.n_iter_ == 3
    assert_array_equal(model.labels_, naive_kmeans(dense_gram(X, X, gamma=0.2), START, max_iter=3))
    assert_array_equal(model.predict(X), model.labels_)


def test_weights_from_a_given_start_are_repeats(rng):
    counts, start = rng.integers(4, size=900), np.digitize(X[:, 0], [0, 0.7, 1.3, 2])
    model = KernelKMeans(5, init=start).fit(X, sample_weight=counts)
    repeated = KernelKMeans(5, init=np.repeat(start, counts)).fit(np.repeat(X, counts, axis=0))
    assert_array_equal(
        model.labels_, naive_kmeans(dense_gram(X, X, gamma=model.gamma_), start, counts)
    )
    assert_array_equal(np.repeat(model.labels_, counts), repeated.labels_)
    assert_allclose(model.inertia_, repeated.inertia_)
    assert_allclose(model.score(X, sample_weight=counts), -model.inertia_)


def test_precomputed():
    K = dense_gram(X, X)
    model = KernelKMeans(5, kernel="precomputed", init=START)
    distances = model.fit_transform(K)
    assert_array_equal(model.labels_, naive_kmeans(K, START))
    assert_allclose(distances**2, cluster_distances(K, model.labels_))
    assert_allclose(model.transform(K[:9], diagonal=np.ones(9)), distances[:9])
    with pytest.raises(ValueError, match="diagonal"):
        model.transform(K[:9])


def test_landmarks_come_close_to_exact(rng):
    weights = rng.random(900)
    model = KernelKMeans(5, init=START, n_landmarks=200, tol=0, random_state=0)
    labels = model.fit_predict(X, sample_weight=weights)
    K = dense_gram(X, X, gamma=model.gamma_)
    distances = cluster_distances(K, labels, weights)
    assert np.mean(distances.argmin(axis=1) == labels) > 0.99
    assert_allclose(model.inertia_, weights @ distances.min(axis=1), rtol=2e-3)


def test_landmarks_grow_for_a_narrow_kernel(digits):
    counts = []
    for gamma_scale in 0.1, 4:
        model = KernelKMeans(10, gamma_scale=gamma_scale, random_state=0).fit(
            np.tile(digits, (12, 1))
        )
        K = dense_gram(digits, digits, gamma=model.gamma_)
        exact = 12 * cluster_distances(K, model.labels_[: len(K)]).min(axis=1).sum()
        assert exact <= model.inertia_ <= 1.01 * exact
        counts.append(model.n_landmarks_)
    assert counts[0] < counts[1]


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("n_rows", [600, 150_000])
def test_finds_blobs(n_rows, init):
    rows, truth = make_blobs(n_rows, 6, centers=5, random_state=0)
    model = KernelKMeans(5, init=init, n_init=20, random_state=0).fit(rows + 1.7e9)
    assert adjusted_rand_score(truth, model.labels_) > 0.999
    assert (model.n_landmarks_ == n_rows) == (n_rows == 600)
    assert_array_equal(model.predict(rows + 1.7e9), model.labels_)
    assert_allclose(model.score(rows + 1.7e9), -model.inertia_)


@pytest.mark.parametrize("n_landmarks", ["all", 100])
def test_an_empty_cluster_takes_the_farthest_row(n_landmarks):
    rows = np.vstack([X, [[50, 50, 50, 50]]])
    model = KernelKMeans(
        2, kernel="linear", init=np.zeros(901), n_landmarks=n_landmarks, random_state=0
    )
    assert_array_equal(model.fit_predict(rows), [0] * 900 + [1])


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("copies", [20, 10_000])
def test_fewer_distinct_rows_than_clusters(copies, dtype, init):
    rows = np.tile(normal(3, 4), (copies, 1)).astype(dtype)
    with pytest.warns(ConvergenceWarning, match="Found 3 clusters"):
        model = KernelKMeans(5, init=init, random_state=0).fit(rows)
    assert adjusted_rand_score(np.arange(3 * copies) % 3, model.labels_) == 1
    assert model.n_iter_ < 10
    assert np.isfinite(model.transform(rows[:3])).all()


def test_a_tiny_gamma_is_plain_kmeans():
    labels = KernelKMeans(5, gamma=1e-14, init=START).fit_predict(X)
    assert_array_equal(labels, naive_kmeans(X @ X.T, START))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n_rows", [3000, 25_000])
@pytest.mark.parametrize(("kernel", "far"), [("linear", 1e7), ("poly", 1e3), ("rbf", 1e5)])
def test_one_far_row_spoils_nothing(kernel, far, n_rows, dtype):
    blobs, truth = make_blobs(n_rows, centers=5, cluster_std=0.3, random_state=1)
    rows, gamma = np.vstack([blobs, [[far, 0]]]).astype(dtype), 0.02 if kernel == "poly" else 1e-9
    model = KernelKMeans(6, kernel=kernel, gamma=gamma, n_init=5, random_state=0).fit(rows)
    assert adjusted_rand_score(np.append(truth, 5), model.labels_) > 0.999
    groups = [blobs[truth == label] for label in range(5)]
    parts = [part for group in groups for part in np.array_split(group, 1 + len(group) // 1000)]
    grams = (dense_gram(part, part, kernel, gamma) for part in parts)
    assert_allclose(model.inertia_, sum(K.trace() - K.sum() / len(K) for K in grams), rtol=2e-2)


def test_negative_distances_are_reported(rng):
    with pytest.warns(ConvergenceWarning, match="not positive semi-definite"):
        KernelKMeans(kernel="sigmoid", max_iter=20, random_state=0).fit(rng.random((500, 3)))


def weak_clusters(n_rows, n_columns=300, n_clusters=3, size=0.2):
    truth = np.arange(n_rows) % n_clusters
    return normal(n_rows, n_columns) + size * normal(n_clusters, n_columns)[truth], truth


def documents(n_rows):
    """Five topics, each with words of its own among common ones."""
    rng, odds = np.random.default_rng(0), 1 / np.arange(1, 1001)
    truth, words = rng.integers(5, size=n_rows), rng.choice(1000, (n_rows, 14), p=odds / odds.sum())
    words[:, :6] = 1000 + 100 * truth[:, None] + rng.integers(100, size=(n_rows, 6))
    places = np.arange(n_rows).repeat(14), words.ravel()
    counts = scipy.sparse.csr_array((np.ones(words.size), places))
    return TfidfTransformer().fit_transform(counts), truth


@pytest.mark.parametrize(
    ("n_rows", "kernel", "seeds"),
    [(20_001, "rbf", [0, 1]), (20_001, "poly", [2]), (4000, "rbf", [0]), (1500, "rbf", range(6))],
)
def test_weak_clusters_in_many_columns(n_rows, kernel, seeds):
    rows, truth = weak_clusters(n_rows)
    for seed in seeds:
        model = KernelKMeans(3, kernel=kernel, random_state=seed).fit(rows)
        assert (model.n_landmarks_ == n_rows) == (n_rows <= 20_000)
        assert adjusted_rand_score(truth, model.labels_) >= 0.9


@pytest.mark.parametrize("n_rows", [2000, 20_001])
def test_the_topics_of_documents(n_rows):
    rows, truth = documents(n_rows)
    model = KernelKMeans(5, random_state=0).fit(rows)
    assert (model.n_landmarks_ == n_rows) == (n_rows <= 20_000)
    assert adjusted_rand_score(truth, model.labels_) >= 0.9


@pytest.mark.parametrize("n_landmarks", ["all", 200])
def test_weak_clusters_beside_a_strong_one(n_landmarks):
    rows, truth = weak_clusters(2400, 100, 4, 0.4)
    rows[truth == 0] += 3
    for seed in range(4):
        model = KernelKMeans(4, n_landmarks=n_landmarks, random_state=seed)
        assert adjusted_rand_score(truth, model.fit_predict(rows)) >= 0.9


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("n_rows", "n_landmarks"), [(500, "all"), (70_000, "auto")])
def test_an_exemplar_is_the_member_nearest_its_centre(n_rows, n_landmarks, convert):
    X = normal(n_rows, 3) + 4 * (np.arange(n_rows) % 3)[:, None]
    weights = np.arange(n_rows) % 5
    model = KernelKMeans(3, n_landmarks=n_landmarks, random_state=0)
    model.fit(convert(X), sample_weight=weights)
    is_member = (model.labels_[:, None] == np.arange(3)) & (weights > 0)[:, None]
    distances = np.where(is_member, model.transform(X), np.inf)
    chosen = distances[model.exemplar_indices_, np.arange(3)]
    assert_allclose(chosen, distances.min(axis=0), atol=1e-4)
    assert not (model.exemplars_ != convert(X[model.exemplar_indices_])).sum()
