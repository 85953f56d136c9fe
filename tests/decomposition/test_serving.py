"""compress, coef_ and intercept_."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import centred, dense_gram, eigenvalues, normal, true_error
from routes import forced_to
from sklearn.exceptions import NotFittedError

from kcpca import KCKPCA, KernelPCA

pytestmark = pytest.mark.usefixtures("landmarks_for_few_rows")

X = normal(2500, 5) * [3, 2, 1, 1, 0.5]


def gram_of(model, rows, others):
    others = others.toarray() if scipy.sparse.issparse(others) else others
    return dense_gram(rows, others, model.kernel, model.gamma_, model.degree, model.coef0)


def stream(**settings):
    return KCKPCA(4, random_state=0, **settings).partial_fit(X[:900]).partial_fit(X[900:])


MODELS = {
    "exact": lambda: KernelPCA(4, kernel="rbf", gamma="variance").fit(X),
    "exact, polynomial": lambda: KernelPCA(4, kernel="poly", gamma=0.05).fit(X),
    "exact, sparse": lambda: KernelPCA(4, kernel="rbf", gamma=0.05).fit(scipy.sparse.csr_array(X)),
    "exact, float32": lambda: KernelPCA(4, kernel="rbf", gamma=0.05).fit(X.astype("f")),
    "exact, nearly constant": lambda: KernelPCA(4, kernel="rbf", gamma=1e-7).fit(X),
    "linear": lambda: KernelPCA(4).fit(X),
    "all rows": lambda: KCKPCA(4, tol=1e-4, n_landmarks="all").fit(X),
    "landmarks": lambda: KCKPCA(4, n_landmarks=600, random_state=0).fit(X),
    "stream": lambda: stream(tol=1e-3),
}


@pytest.mark.parametrize("tol", [0.005, 0.05])
@pytest.mark.parametrize("name", MODELS)
def test_a_compressed_model_holds_tol_and_follows_the_old_one(name, tol):
    model = MODELS[name]()
    old, before = model.transform(X), pickle.dumps(model)
    small = model.compress(tol)
    assert type(small) is KCKPCA
    assert pickle.dumps(model) == before

    Z, K = small.transform(X), centred(gram_of(small, X, X))
    assert small.n_landmarks_ == small.landmarks_.shape[0] <= (400 if tol < 0.01 else 100)
    assert true_error(K, Z) <= min(tol, 1.5 * small.approximation_error_ + 1e-6)
    assert small.approximation_error_ <= tol
    assert_allclose(small.eigenvalues_, eigenvalues(K, 4), rtol=5 * tol)
    assert np.linalg.norm(Z - old) <= tol * np.linalg.norm(old)
    assert_allclose(small.score_samples(X), model.score_samples(X), atol=10 * tol * np.abs(K).max())
    assert_array_equal(pickle.loads(pickle.dumps(small)).transform(X), Z)


def test_a_looser_tol_takes_fewer_landmarks():
    model = MODELS["exact"]()
    counts = [model.compress(tol).n_landmarks_ for tol in (1e-3, 1e-2, 1e-1)]
    assert counts[0] > counts[1] > counts[2]


@pytest.mark.parametrize("seed", range(5))
def test_one_component_may_need_only_two_or_three_landmarks(seed):
    rows = normal(20, 1, seed=seed)
    small = KCKPCA(1, random_state=0).fit(rows).compress(0.1)
    assert small.n_landmarks_ < 10
    assert true_error(centred(gram_of(small, rows, rows)), small.transform(rows)) <= 0.1


def test_a_compressed_stream_has_no_summary():
    model = stream()
    small = model.compress(0.05)
    assert len(pickle.dumps(small)) < len(pickle.dumps(model)) / 10
    with pytest.raises(ValueError, match="compressed model takes no more rows"):
        small.partial_fit(X)
    assert small.fit(X).partial_fit(X).n_samples_seen_ == 2 * len(X)


def test_a_compressed_model_keeps_the_names_and_goes_back_to_the_rows():
    frame = pd.DataFrame(X + 1e4, columns=list("abcde"))
    model = KernelPCA(5).set_output(transform="pandas").fit(frame)
    small = model.compress()
    scores = small.transform(frame)
    assert isinstance(scores, pd.DataFrame)
    assert (small.n_landmarks_, list(small.feature_names_in_)) == (6, list("abcde"))
    assert_allclose(small.inverse_transform(scores), frame, atol=1e-5)


def test_what_cannot_be_compressed_is_refused():
    with pytest.raises(NotFittedError):
        KCKPCA().compress()
    with pytest.raises(ValueError, match="tol must be above 0"):
        KernelPCA(2).fit(X).compress(0)
    with pytest.raises(ValueError, match="own error"):
        KCKPCA(4, n_landmarks=10, random_state=0).fit(X).compress(1e-3)
    with pytest.raises(ValueError, match="precomputed"):
        KernelPCA(2, kernel="precomputed").fit(np.eye(9)).compress()
    with pytest.raises(ValueError, match="came from compress"):
        MODELS["exact"]().compress(0.05).compress(0.2)
    with pytest.raises(ValueError, match="negative eigenvalues"):
        KernelPCA(2, kernel="sigmoid").fit(X[:200]).compress()


def test_rows_that_no_fewer_landmarks_describe_are_all_kept():
    rows = normal(300, 40)
    model = KernelPCA(3, kernel="rbf", gamma=0.2).fit(rows)
    with pytest.warns(UserWarning, match="No fewer than the model's 300 landmarks"):
        small = model.compress(1e-4)
    assert small.n_landmarks_ == len(rows)
    assert_allclose(small.transform(rows), model.transform(rows), atol=1e-12)


def test_an_exact_solve_is_compressed_by_itself():
    rows = X
    with forced_to("exact"):
        model = KCKPCA(20, random_state=0)
        Z = model.fit_transform(rows)
    K = centred(gram_of(model, rows, rows))
    assert model.n_landmarks_ <= len(rows) / 4
    assert true_error(K, Z) <= model.approximation_error_ * 1.2 <= 1.2 * model.tol
    assert_allclose(Z.T @ Z, np.diag(model.eigenvalues_), atol=1e-9 * model.eigenvalues_[0])
    assert_allclose(model.eigenvalues_, eigenvalues(K, 20), rtol=5 * model.tol)
    assert_allclose(model.transform(rows), Z, atol=1e-9)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"gamma": 1e-6},  # which is evaluated without its constant
        {"kernel": "linear"},  # and this about another origin
        {"kernel": "poly", "center": False},
        {"kernel": "sigmoid", "coef0": 4},
        {"kernel": "cosine"},
        {"n_components": 9, "kernel": "linear"},
        {"tol": None},
    ],
    ids=str,
)
def test_three_arrays_give_the_scores(settings):
    model = KCKPCA(**{"n_components": 2, "random_state": 0} | settings).fit(X + 3)
    new = normal(50, 5, 1) + 3
    model.coef_[:] = 0  # a copy
    assert model.coef_.shape == (model.n_landmarks_, model.n_components_)
    plain = gram_of(model, new, model.landmarks_) @ model.coef_ + model.intercept_
    assert_allclose(plain, model.transform(new), atol=1e-4 * np.abs(plain).max())


def test_three_arrays_of_a_stream_and_of_a_precomputed_kernel():
    model = stream()
    plain = gram_of(model, X, model.landmarks_) @ model.coef_ + model.intercept_
    assert_allclose(plain, model.transform(X), atol=1e-4)
    K = dense_gram(X[:600], X[:600])
    model = KCKPCA(kernel="precomputed", n_landmarks=50).fit(K)
    plain = K[:, model.landmarks_] @ model.coef_ + model.intercept_
    assert_allclose(plain, model.transform(K), atol=1e-4)
