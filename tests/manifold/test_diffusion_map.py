import numpy as np
import pytest
import scipy.sparse
from graph_reference import adaptive_affinity, anchor_affinity, diffusion_map, diffusion_walk
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_same_but_for_signs, normal
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import rbf_kernel

from kcpca._engine import costs
from kcpca.manifold import DiffusionMap

X = normal(500, 3) * [3, 1.7, 1]
RBF = rbf_kernel(X, gamma=0.3)


@pytest.mark.parametrize(("alpha", "time"), [(0, 0), (0.5, 2.5), (1, 1)])
@pytest.mark.parametrize(
    ("settings", "rows", "W"),
    [
        ({}, X, adaptive_affinity(X, 14)),
        ({"affinity": "rbf", "gamma": 0.3}, X, RBF),
        ({"affinity": "precomputed"}, RBF, RBF),
        ({"affinity": "precomputed"}, scipy.sparse.csr_array(RBF), RBF),
    ],
    ids=["adaptive", "rbf", "dense", "sparse"],
)
@pytest.mark.parametrize("most_dense", [0, 1000])
def test_it_is_its_definition(most_dense, settings, rows, W, alpha, time, monkeypatch):
    monkeypatch.setattr(costs, "DENSE_AFFINITY_ROWS", most_dense)
    model = DiffusionMap(4, alpha=alpha, diffusion_time=time, **settings).fit(rows)
    values, embedding = diffusion_map(W, 4, alpha, time)
    assert_allclose(model.eigenvalues_, values, rtol=1e-8)
    assert_same_but_for_signs(model.embedding_, embedding, 1e-4)
    assert_array_equal(model.transform(rows), model.embedding_)


def test_all_the_components_give_the_diffusion_distances():
    walk, stationary = diffusion_walk(RBF[:40, :40], 1)
    Z = DiffusionMap(39, affinity="rbf", gamma=0.3, diffusion_time=3).fit_transform(X[:40])
    assert_allclose(pdist(Z), pdist(np.linalg.matrix_power(walk, 3) / np.sqrt(stationary)))


def test_a_new_row_takes_one_step_of_the_walk():
    model, new = DiffusionMap(3, affinity="rbf", gamma=0.3).fit(X), normal(20, 3, 1)
    steps = rbf_kernel(new, X, gamma=0.3) / RBF.sum(axis=1)
    expected = steps @ model.embedding_ / steps.sum(axis=1, keepdims=True) / model.eigenvalues_
    assert_allclose(model.transform(new), expected, atol=1e-10)


@pytest.mark.parametrize("n_landmarks", [None, 150])
def test_alpha_takes_out_the_density(n_landmarks):
    angles = np.linspace(0, 2 * np.pi, 1500, endpoint=False)
    angles += 0.7 * np.sin(angles)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    model = DiffusionMap(affinity="rbf", gamma=40, n_landmarks=n_landmarks, random_state=0)
    for alpha, is_round in (1, True), (0, False):
        radii = np.linalg.norm(model.set_params(alpha=alpha).fit_transform(ring), axis=1)
        assert (radii.std() < 0.03 * radii.mean()) == is_round
        assert n_landmarks is None or 0 < model.approximation_error_ < 0.01


def test_on_an_anchor_graph():
    model = DiffusionMap(3, n_neighbors=10, n_landmarks=60, random_state=0).fit(X)
    W = anchor_affinity(X, model._similarity.search.points, 5)
    assert_same_but_for_signs(model.embedding_, diffusion_map(W, 3, 1, 1)[1], 1e-5)
    assert_allclose(model.transform(X), model.embedding_, atol=1e-10)


@pytest.mark.parametrize("settings", [{"alpha": 1.5}, {"alpha": -1}, {"diffusion_time": -1}])
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        DiffusionMap(**settings).fit(X)
