"""Models pickled by each release must open, whole, in every later one.

To add the fixtures of a new state version or estimator, run this file. It overwrites none:

    PYTHONPATH=tests/support python tests/base/test_saved_models.py
"""

import copy
import io
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from reference import dense_gram, normal, sampled_error
from routes import taking
from sklearn.base import clone

import kcpca
from kcpca import KCKPCA, KernelKMeans, KernelPCA
from kcpca._base.migration import KIND
from kcpca._base.saving import STATE_VERSION
from kcpca._typing import SAVED_FORMS

FOLDER = Path(__file__).parents[1] / "saved"
X = normal(40, 3)
FORMS = {
    "dense": X,
    "float32": X.astype(np.float32),
    "frame": pd.DataFrame(X, columns=list("abc")),
    "sparse": scipy.sparse.csr_array(X * (X > -0.5)),
    "positive": np.abs(X),
    "long": normal(25_000, 1).astype(np.float32),
    "precomputed": dense_gram(X[:20], X[:20]),
}
MODELS = {
    "kckpca-dense": KCKPCA(3, n_landmarks=20, random_state=0),
    "kckpca-sparse": KCKPCA(3, kernel="poly", random_state=0),
    "kckpca_many-long": KCKPCA(3, random_state=0),
    "kckpca_stream-long": KCKPCA(3, random_state=0),
    "kernel_kmeans-dense": KernelKMeans(3, n_landmarks=20, random_state=0),
    "kernel_kmeans-sparse": KernelKMeans(3, random_state=0),
    "kernel_pca-dense": KernelPCA(fit_inverse_transform=True),
    "kernel_pca-float32": KernelPCA(3, kernel="rbf", gamma=1e-3),
    "kernel_pca-frame": KernelPCA(3, kernel="rbf", fit_inverse_transform=True),
    "kernel_pca-precomputed": KernelPCA(3, kernel="precomputed"),
    "kernel_pca-sparse": KernelPCA(3, kernel="laplacian"),
    "ccipca-dense": kcpca.CCIPCA(),
    "diffusion_map-dense": kcpca.DiffusionMap(),
    "isomap-dense": kcpca.Isomap(n_landmarks=10),
    "isomap-sparse": kcpca.Isomap(n_neighbors=8, metric="cosine"),
    "kneighbors-dense": kcpca.KNeighborsTransformer(recall=0.9),
    "lde-dense": kcpca.LocalDiscriminantEmbedding(),
    "lle-dense": kcpca.LocallyLinearEmbedding(n_neighbors=8),
    "monitor-frame": kcpca.KernelPCAMonitor(random_state=0),
    "lpp-sparse": kcpca.LocalityPreservingProjection(),
    "npe-frame": kcpca.NeighborhoodPreservingEmbedding(),
    "nystroem-frame": kcpca.Nystroem("matern32", gamma=[1, 0.5, 0], n_components=9, random_state=0),
    "spectral_clustering-dense": kcpca.SpectralClustering(3, n_landmarks=20, random_state=0),
    "spectral_clustering-precomputed": kcpca.SpectralClustering(
        3, affinity="precomputed", random_state=0
    ),
    "spectral_clustering_anchors-dense": kcpca.SpectralClustering(
        "auto", affinity="adaptive", n_landmarks=12, random_state=0
    ),
    "spectral_clustering_chi2-positive": kcpca.SpectralClustering(
        3, affinity="chi2", random_state=0
    ),
    "spectral_embedding-dense": kcpca.SpectralEmbedding(affinity="rbf"),
    "spectral_embedding-sparse": kcpca.SpectralEmbedding(
        n_neighbors=9, weight="heat", gamma="auto"
    ),
}


def fitted(name):
    rows = FORMS[name.split("-")[1]]
    model = clone(MODELS[name]).fit(rows, np.arange(rows.shape[0]) % 2)
    if "stream" in name:
        model.partial_fit(rows[:9] + 1).transform(rows)
    return model, rows[:40]


def plain(result):
    return result.toarray() if scipy.sparse.issparse(result) else np.asarray(result)


def answers(model, rows, scores=None):
    """All that a user can get from the model, as plain arrays.

    The way back is steep, so it starts from `scores` if those were saved. Ours may differ from them
    in the last bit of a float32, by the instruction set.
    """
    rows = rows * 1.01  # since training rows are only looked up
    results = {
        name: plain(getattr(model, name)(rows))
        for name in ("transform", "predict", "statistics", "contributions")
        if hasattr(model, name)
    }
    if hasattr(model, "score") and model.kernel != "precomputed":
        results["score"] = model.score(rows)
    if hasattr(model, "inverse_transform") and getattr(model, "fit_inverse_transform", True):
        scores = results["transform"] if scores is None else scores
        results["inverse_transform"] = model.inverse_transform(scores)
    if isinstance(model, KCKPCA):
        results["later gamma"] = copy.copy(model).partial_fit(rows).gamma_
    if hasattr(model, "nbrs_"):
        results["nbrs_"] = model.nbrs_.kneighbors(rows)[0]
    for name in [*vars(model), "affinity_matrix_"]:
        if (
            name.endswith("_")
            and name not in ("feature_names_in_", "estimator_")
            and not name.startswith("effective_metric")
            and hasattr(model, name)
        ):
            value = getattr(model, name)
            results[name] = value.toarray() if scipy.sparse.issparse(value) else value
    return results


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.pkl")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_saved_model_opens_whole(path):
    model, expected = pickle.loads(path.read_bytes())
    fresh, rows = fitted(path.stem)
    assert vars(model).keys() == vars(fresh).keys()
    assert model.get_params() == fresh.get_params()
    results = answers(model, rows, expected.get("transform"))
    for name, value in expected.items():
        assert_allclose(results[name], value, atol=1e-5, rtol=1e-5, strict=True, err_msg=name)


def names_within(stored):
    """The classes and functions, but for NumPy's, that a pickle of protocol 3 needs."""
    names = {name for op, name, _ in pickletools.genops(stored) if op.name == "GLOBAL"}
    return {name for name in names if not name.startswith("numpy")}


@pytest.mark.parametrize("name", MODELS)
def test_a_pickle_holds_only_public_names_and_arrays(name):
    assert (FOLDER / f"v{STATE_VERSION}" / f"{name}.pkl").exists()
    model, rows = fitted(name)
    before, stored = answers(model, rows), pickle.dumps(model, protocol=3)
    np.testing.assert_equal(answers(pickle.loads(stored), rows), before)
    assert names_within(stored) == {"kcpca _blank_estimator"}


@pytest.mark.parametrize("name", ["kckpca-dense", "kernel_kmeans-dense", "kernel_pca-dense"])
def test_a_request_for_metadata_is_saved_in_plain_values(name):
    with sklearn.config_context(enable_metadata_routing=True):
        model = fitted(name)[0].set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight="test_weight")
    stored = pickle.dumps(model, protocol=3)
    assert names_within(stored) == {"kcpca _blank_estimator"}
    routing = pickle.loads(stored).get_metadata_routing()
    assert routing.fit.requests["sample_weight"] is True
    assert routing.score.requests["sample_weight"] == "test_weight"


class Stored:
    """Takes a model's place in a pickle, to show what was stored."""

    name = "estimator"  # in version 1, which made one without a call

    def __init__(self, name):
        self.name = name

    def __setstate__(self, state):
        self.state = state


def stored_keys(value):
    """Pairs of a kind of record, or an estimator's name, and one of its keys."""
    if isinstance(value, Stored):
        value = {KIND: value.name} | value.state
    if isinstance(value, list | tuple):
        return set().union(*map(stored_keys, value))
    if not isinstance(value, dict):
        return set()
    own = {(value[KIND], key) for key in value if key != KIND} if KIND in value else set()
    return own | stored_keys(list(value.values()))


class StateReader(pickle.Unpickler):
    def find_class(self, module, name):
        return Stored if module.startswith("kcpca") else super().find_class(module, name)


def keys_within(pickled):
    return stored_keys(StateReader(io.BytesIO(pickled)).load())


@pytest.mark.parametrize("name", MODELS)
def test_the_stored_keys_are_those_of_the_fixture(name):
    """To change one takes a new state version, with a migration."""
    fixture = (FOLDER / f"v{STATE_VERSION}" / f"{name}.pkl").read_bytes()
    assert keys_within(pickle.dumps(fitted(name)[0])) == keys_within(fixture)


def test_each_record_is_in_a_fixture_with_all_its_fields():
    found = {}
    for version in range(1, STATE_VERSION + 1):  # only an earlier release makes some records
        paths = FOLDER.glob(f"v{version}/*.pkl")
        keys = set().union(*(keys_within(path.read_bytes()) for path in paths))
        found |= {kind: {key for each, key in keys if each == kind} for kind, _ in keys}
    forms = {kind: set(names) for kind, names in SAVED_FORMS.values()}
    assert len(forms) == len(SAVED_FORMS) > 20
    assert {kind: found.get(kind) for kind in forms} == forms
    assert all(len(record._fields) == len(names) for record, (_, names) in SAVED_FORMS.items())


@pytest.mark.parametrize("name", MODELS)
def test_arrays_may_arrive_unaligned(name):
    (model, rows), buffers = fitted(name), []
    stored = pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    shifted = [memoryview(bytearray(1) + buffer.raw())[1:] for buffer in buffers]
    np.testing.assert_equal(
        answers(pickle.loads(stored, buffers=shifted), rows), answers(model, rows)
    )


def rows_within(stored, rows):
    """The numbers of the rows whose last column is in the bytes."""
    found = np.zeros(len(rows), bool)
    for shift in range(8):
        values = np.frombuffer(stored[shift:][: (len(stored) - shift) // 8 * 8], np.uint64)
        found |= np.isin(rows[:, -1].copy().view(np.uint64), values)
    return np.flatnonzero(found)


@pytest.mark.parametrize("n_rows", [5000, 100_000])
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@taking("landmarks")
def test_a_fit_keeps_no_rows_but_its_landmarks(convert, n_rows):
    rows = normal(n_rows, 3)
    model = KCKPCA(random_state=0).fit(convert(rows))
    stored, landmarks = pickle.dumps(model), scipy.sparse.csr_array(model.landmarks_).toarray()
    assert model.n_landmarks_ <= 400
    assert_array_equal(rows_within(stored, rows), rows_within(landmarks.tobytes(), rows))
    assert len(stored) < 500 * model.n_landmarks_


def test_a_version_1_model_goes_on_from_its_sample():
    model, _ = pickle.loads((FOLDER / "v1" / "kckpca_many-long.pkl").read_bytes())
    model, rows = pickle.loads(pickle.dumps(model)), FORMS["long"]
    assert len(model._stream.seen.points) > 10_000
    rows = np.vstack([rows, rows[:5000] + 1])
    Z = model.partial_fit(rows[25_000:]).transform(rows)
    assert len(model._stream.seen.replicas) == 4
    assert sampled_error(rows, Z, gamma=model.gamma_) <= model.tol


def test_a_version_1_affinity_gets_short_indices():
    model, _ = pickle.loads((FOLDER / "v1" / "spectral_embedding-sparse.pkl").read_bytes())
    assert model.affinity_matrix_.indices.dtype == np.int32


class Annotated(KernelPCA):
    pass


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "dia", "bsr", "lil", "dok"])
@pytest.mark.parametrize("family", ["array", "matrix"])
def test_a_subclass_keeps_its_own_sparse_attribute(family, kind):
    model = Annotated(2).fit(X)
    model.links = getattr(scipy.sparse, f"{kind}_{family}")(np.triu(X[:3], 1))
    loaded = pickle.loads(pickle.dumps(model))
    assert (type(loaded), type(loaded.links)) == (Annotated, type(model.links))
    assert_array_equal(loaded.links.toarray(), np.triu(X[:3], 1))


@pytest.mark.parametrize("estimator", [KCKPCA, KernelKMeans, KernelPCA])
def test_a_newer_version_is_refused_by_name(estimator):
    state = estimator().fit(X).__getstate__() | {"state_version": 99}
    with pytest.raises(ValueError, match=f"{estimator.__name__} was saved with state version 99"):
        estimator().__setstate__(state)


if __name__ == "__main__":
    for name in MODELS:
        path = FOLDER / f"v{STATE_VERSION}" / f"{name}.pkl"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(pickle.dumps((fitted(name)[0], answers(*fitted(name))), protocol=4))
