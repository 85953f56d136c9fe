"""Every form of input, through every estimator and function. Add a new form to FORMS or GAPS."""

import io
import tempfile
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.io
import scipy.sparse
import sparse
import xarray
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from reference import LAYOUTS, dense_gram, with_order_spelt_out
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

import kcpca
from kcpca import manifold, pairwise, plot
from kcpca._rows import Chunks, open_rows

# Small whole numbers, which every type holds. The last column can be boolean.
RNG = np.random.default_rng(0)
ROWS = RNG.integers([100, 80, 60, 2], size=(48, 4)) * (RNG.random((48, 4)) < 0.9)
PLAIN = {"float64": ROWS * 1.0, "float32": ROWS.astype("f"), "binary": RNG.random((48, 9)).round()}
WEIGHTS, LABELS = RNG.integers(1, 4, 48), np.arange(48) % 2


class Form(NamedTuple):
    make: Callable
    plain: str = "float64"  # the rows whose result it must give
    has_vectors: bool = True  # whether it can also hold weights, labels and the like
    is_sparse: bool = False
    is_lazy: bool = False
    has_names: bool = False


def from_matlab(values):
    file = io.BytesIO()
    scipy.io.savemat(file, {"values": values})
    return scipy.io.loadmat(file, squeeze_me=values.ndim == 1)["values"]


def in_hdf5(values):
    return h5py.File(io.BytesIO(), "w").create_dataset("values", data=values)


def in_ctypes(values):
    return np.ctypeslib.as_ctypes(values.copy())


def mapped(values):
    with tempfile.TemporaryFile() as file:
        memory = np.memmap(file, values.dtype, "w+", shape=values.shape)
    memory[:] = values
    return memory


def swapped(values):
    return LAYOUTS["byte-swapped"](values)


def frame(values, dtype=None, library=pd):
    if values.ndim == 1:
        return library.Series(values, dtype=dtype)
    return library.DataFrame({f"x{i}": frame(v, dtype, library) for i, v in enumerate(values.T)})


def mixed_frame(values, types):
    """Each column takes the first of the types that holds it."""
    if values.ndim == 2:
        return pd.DataFrame({f"x{i}": mixed_frame(v, types) for i, v in enumerate(values.T)})
    return pd.Series(values).astype(types[0 if values.max() <= 1 else 1 + int(values[0]) % 2])


def csr_of(layout, values):
    matrix = scipy.sparse.csr_array(values)
    matrix.data, matrix.indices, matrix.indptr = map(
        layout, (matrix.data, matrix.indices, matrix.indptr)
    )
    return matrix


def chunked(values, convert=np.asarray):
    return da.concatenate(
        [
            da.from_array(convert(part), -1, name=False, asarray=False)
            for part in np.array_split(values, 2)
        ]
    )


def partitioned(table):
    return dd.from_pandas(table, npartitions=2)


NUMPY_TYPES, NULLABLE_TYPES = ("bool", "int32", "float64"), ("boolean", "Int64", "Float64")
Frame, Lazy = partial(Form, has_names=True), partial(Form, is_lazy=True)
Sparse = partial(Form, is_sparse=True, has_vectors=False)
FORMS = {
    **{name: Form(layout) for name, layout in LAYOUTS.items()},
    **{f"{name} float32": Form(layout, "float32") for name, layout in LAYOUTS.items()},
    **{t: Form(partial(np.asarray, dtype=t)) for t in ("i1", "u8", ">i4", "f2", "g", "O")},
    "bool": Form(partial(np.asarray, dtype=bool), "binary", has_vectors=False),
    "list": Form(np.ndarray.tolist),
    "list of rows": Form(list),
    "matrix": Form(lambda v: v.view(np.matrix), has_vectors=False),
    "masked nowhere": Form(partial(np.ma.array, mask=False)),
    "memmap": Form(mapped),
    "byte-swapped memmap": Form(lambda v: mapped(swapped(v))),
    "memmap with its order spelt out": Form(lambda v: mapped(with_order_spelt_out(v))),
    "loadmat": Form(from_matlab),
    "ctypes": Form(in_ctypes),
    "h5py": Form(in_hdf5),
    "read from h5py": Form(lambda v: in_hdf5(v)[:], "float32"),
    "zarr": Form(zarr.array),
    "read from zarr": Form(lambda v: zarr.array(v)[:]),
    "xarray": Form(xarray.DataArray),
    "pandas": Frame(frame),
    "pandas of mixed types": Frame(partial(mixed_frame, types=NUMPY_TYPES)),
    "pandas of nullable types": Frame(partial(mixed_frame, types=NULLABLE_TYPES)),
    "pandas on pyarrow": Frame(partial(frame, dtype="float32[pyarrow]"), "float32"),
    "polars": Frame(partial(frame, library=pl)),
    **{
        kind: Sparse(getattr(scipy.sparse, kind))
        for kind in [f"{f}_array" for f in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")]
    },
    "csr_matrix of integers": Sparse(partial(scipy.sparse.csr_matrix, dtype=int)),
    "sparse from loadmat": Sparse(lambda v: from_matlab(scipy.sparse.csc_array(v))),
    "csr with its order spelt out": Sparse(partial(csr_of, with_order_spelt_out)),
    "byte-swapped csr": Sparse(partial(csr_of, swapped), "float32"),
    "sparse.COO": Sparse(sparse.COO.from_numpy),
    "dask": Lazy(chunked),
    "dask with its order spelt out": Lazy(partial(chunked, convert=with_order_spelt_out)),
    "byte-swapped dask": Lazy(partial(chunked, convert=swapped), "float32"),
    "dask of csr": Sparse(lambda v: chunked(v).map_blocks(scipy.sparse.csr_array), is_lazy=True),
    "dask of sparse.COO": Sparse(partial(chunked, convert=sparse.COO.from_numpy), is_lazy=True),
    "xarray over dask": Lazy(lambda v: xarray.DataArray(chunked(v))),
    "dask frame": Frame(lambda v: partitioned(frame(v)), "float32", is_lazy=True),
    "dask frame of nullable types": Frame(
        lambda v: partitioned(mixed_frame(v, NULLABLE_TYPES)), is_lazy=True
    ),
}


def masked(values):
    """Over a value that would pass."""
    return np.ma.array(values, mask=np.arange(values.size).reshape(values.shape) == values.size - 1)


def with_last(marker, dtype, values):
    values = values.astype(int).astype(dtype)
    values.flat[-1] = marker
    return values


with_nan, with_nat = partial(with_last, np.nan, float), partial(with_last, "NaT", "M8[s]")
GAPS = {  # each with one missing value
    "NaN": Form(with_nan),
    "masked": Form(masked),
    "list of masked rows": Form(lambda v: list(masked(v))),
    "None": Form(lambda v: with_last(None, object, v).tolist()),
    "NA among objects": Form(partial(with_last, pd.NA, object)),
    "NaN among objects": Form(partial(with_last, np.nan, object)),
    "NaT among objects": Form(partial(with_last, np.datetime64("NaT", "s"), object)),
    "NaT among dates": Form(with_nat),
    "NaT among durations": Form(partial(with_last, "NaT", "m8[s]")),
    "pandas NaT": Frame(lambda v: frame(with_nat(v))),
    "pandas NA": Frame(lambda v: frame(with_nan(v), "Int64")),
    "pandas category": Frame(lambda v: frame(with_nan(v), "category")),
    "pyarrow null": Frame(lambda v: frame(with_nan(v), "int64[pyarrow]")),
    "polars null": Frame(lambda v: frame(with_nan(v), library=pl).fill_nan(None)),
    "sparse NaN": Sparse(lambda v: scipy.sparse.csr_array(with_nan(v))),
    "sparse.COO filled with NaN": Form(
        lambda v: sparse.COO(with_nan(v), fill_value=np.nan), has_vectors=False
    ),
    "masked dask": Lazy(lambda v: chunked(masked(v), np.asanyarray)),
    "dask NaT": Lazy(lambda v: chunked(with_nat(v)), has_vectors=False),
    "dask frame NA": Frame(lambda v: partitioned(frame(with_nan(v), "Int64")), is_lazy=True),
}

MODELS = [
    kcpca.CCIPCA(),
    kcpca.DiffusionMap(),
    kcpca.Isomap(n_neighbors=8),
    kcpca.KCKPCA(random_state=0),
    kcpca.KernelKMeans(2, random_state=0),
    kcpca.KernelPCA(2, kernel="rbf", gamma="variance", fit_inverse_transform=True),
    kcpca.KernelPCAMonitor(kcpca.KernelPCA(2, kernel="rbf", gamma=0.01)),
    kcpca.KNeighborsTransformer(),
    kcpca.LocalDiscriminantEmbedding(),
    kcpca.LocalityPreservingProjection(),
    kcpca.LocallyLinearEmbedding(n_neighbors=8),
    kcpca.NeighborhoodPreservingEmbedding(),
    kcpca.Nystroem(gamma="variance", n_components=8, random_state=0),
    kcpca.SpectralClustering(2, gamma="variance", n_init=1, random_state=0),
    kcpca.SpectralEmbedding(n_neighbors=8),
]
MODELS = {type(model).__name__: model for model in MODELS}
FOR_NEW_ROWS = (
    *("transform", "predict", "denoise", "score", "score_samples", "decision_function"),
    *("statistics", "contributions"),
)
# These take new rows whole, and so do the two methods. The rest give lazy results for lazy rows.
GATHERING = ("Isomap", "LocallyLinearEmbedding", "SpectralClustering", "SpectralEmbedding")
GATHERING += ("DiffusionMap", "KNeighborsTransformer", "score", "contributions")
FUNCTIONS = {
    "gram": lambda X, Y: pairwise.gram(X, Y, gamma=1e-3),
    "blockwise": lambda X, Y: pairwise.gram(
        X, Y, kernel=pairwise.blockwise(lambda A, B: 1.0 * A @ B.T)
    ),
    "rbf_kernel": lambda X, _: pairwise.rbf_kernel(X, gamma=1e-3),
    "polynomial_kernel": pairwise.polynomial_kernel,
    "kernel_matmul": lambda X, Y: pairwise.kernel_matmul(X, None, Y, gamma=1e-3),
    "kernel_diagonal": lambda X, _: pairwise.kernel_diagonal(X, kernel="linear"),
    "KernelOperator": lambda X, Y: pairwise.KernelOperator(X, Y, gamma=1e-3) @ ROWS,
    "kneighbors": lambda X, Y: pairwise.kneighbors(X, Y, n_neighbors=3),
    "estimate_gamma": lambda X, _: pairwise.estimate_gamma(X),
    "intrinsic_dimension": lambda X, _: manifold.intrinsic_dimension(X),
}
pytestmark = [
    pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning"),
    pytest.mark.filterwarnings("ignore:.*(spmatrix|valid feature names|fitted without feature)"),
]


@pytest.fixture(autouse=True)
def no_scheduler_threads():
    with dask.config.set(scheduler="synchronous"):
        yield


def refuse_to_compute():
    return dask.config.set(scheduler=lambda *_, **__: pytest.fail("It was computed."))


def fitted(name, X, weights=WEIGHTS, labels=LABELS):
    model = clone(MODELS[name])
    extras = {"sample_weight": weights} if has_fit_parameter(model, "sample_weight") else {}
    return model.fit(X, labels, **extras)


def methods_of(name):
    return [method for method in FOR_NEW_ROWS if hasattr(MODELS[name], method)]


def results(name, form):
    """Of the fit and of each method, with all that they take in this form."""
    plain = PLAIN[form.plain]
    X, vector = form.make(plain), form.make if form.has_vectors else np.asarray
    model, found = fitted(name, X, vector(WEIGHTS.astype(plain.dtype)), labels_in(form)), {}
    names = [f"x{i}" for i in range(plain.shape[1])] if form.has_names else []
    assert list(getattr(model, "feature_names_in_", [])) == names
    for method in methods_of(name):
        if form.is_lazy and name not in GATHERING and method not in GATHERING:
            with refuse_to_compute():
                found[method] = getattr(model, method)(X)
        else:
            found[method] = getattr(model, method)(X)
    if hasattr(model, "inverse_transform"):
        scores = form.make((plain[:, :2] > 40).astype(plain.dtype))
        with refuse_to_compute():
            found["inverse_transform"] = model.inverse_transform(scores)
    if hasattr(model, "partial_fit"):
        found["partial_fit"] = clone(model).partial_fit(X).partial_fit(X).explained_variance_
    if name == "KNeighborsTransformer":
        found["transform"] = found["transform"].toarray()
    return dask.compute(found)[0]


def labels_in(form):
    is_usable = form.has_vectors and form is not FORMS["O"]  # scikit-learn finds no classes in that
    return form.make(LABELS.astype(PLAIN[form.plain].dtype)) if is_usable else LABELS


@cache
def plain_results(name, plain):
    return results(name, Form(np.asarray, plain))


def assert_same(result, expected, what=""):
    result, expected = np.asarray(result), np.asarray(expected)
    is_single = expected.dtype == np.float32
    atol = (1e-3 if is_single else 1e-5) * np.abs(expected).max()
    assert_allclose(result, expected, rtol=1e-4, atol=atol, strict=True, err_msg=what)


def test_no_estimator_or_function_is_left_out():
    assert set(MODELS) == {name for name in kcpca.__all__ if name[0].isupper()}
    assert set(pairwise.__all__) <= set(FUNCTIONS)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_plain_result_in_every_estimator(form):
    form = FORMS[form]
    for name in MODELS:
        if form.is_sparse and name == "KernelPCAMonitor":
            with pytest.raises(TypeError, match="sparse rows"):
                results(name, form)
            continue
        expected = plain_results(name, form.plain)
        for method, result in results(name, form).items():
            assert_same(result, expected[method], f"{name}.{method}")


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_plain_result_in_every_function(form):
    form = FORMS[form]
    plain = PLAIN[form.plain]
    X, Y = form.make(plain), form.make(plain[::-1].copy())
    for name, function in FUNCTIONS.items():
        assert_same(function(X, Y), function(plain, plain[::-1]), name)


def vector_calls(is_lazy):
    """Each argument that takes one value for each row, apart from those of `fitted`."""
    X = PLAIN["float64"]
    K = dense_gram(X, X, gamma=1e-3)
    given = kcpca.KernelKMeans(2, kernel="precomputed", random_state=0).fit(K)
    calls = {
        "V": lambda v: pairwise.kernel_matmul(X, None, v, gamma=1e-3),
        "sample_weight": lambda v: pairwise.estimate_gamma(X, sample_weight=v),
        "diagonal": lambda v: given.score(K, diagonal=v),
    }
    return calls | (
        {}
        if is_lazy
        else {  # these two must be in memory
            "init": lambda v: kcpca.KernelKMeans(2, init=v).fit(X).labels_,
            "partition": lambda v: (
                kcpca.KCKPCA(partition=v, n_landmarks=12, random_state=0).fit(X).eigenvalues_
            ),
        }
    )


@pytest.mark.parametrize("form", [name for name, form in FORMS.items() if form.has_vectors])
def test_every_form_of_vector(form):
    form = FORMS[form]
    for name, call in vector_calls(form.is_lazy).items():
        if name != "init" or form is not FORMS["O"]:
            vector = LABELS.astype(PLAIN[form.plain].dtype)
            assert_same(call(form.make(vector)), call(vector), name)


@pytest.mark.parametrize("gap", GAPS)
def test_a_missing_value_gets_the_error_of_nan(gap):
    form, plain = GAPS[gap], PLAIN["float64"]
    X = form.make(plain)

    def assert_refused(argument, call, *arguments, **settings):
        with pytest.raises(ValueError, match=f"Input {argument} contains NaN"):
            dask.compute(call(*arguments, **settings))

    for name in MODELS:
        model = fitted(name, plain)
        assert_refused("X", fitted, name, X)
        for method in methods_of(name) + ["partial_fit"] * hasattr(model, "partial_fit"):
            assert_refused("X", getattr(model, method), X)
        if hasattr(model, "inverse_transform"):
            assert_refused("X", model.inverse_transform, form.make(plain[:, :2]))
    for function in FUNCTIONS.values():
        assert_refused("X", function, X, plain)
    assert_refused("Y", pairwise.gram, plain, X)
    assert_refused("V", pairwise.kernel_matmul, plain, None, X)
    assert_refused("Z", plot.embedding, X)
    if not form.has_vectors:
        return
    vector = form.make(LABELS)
    for argument, call in vector_calls(form.is_lazy).items():
        assert_refused(argument, call, vector)
    assert_refused("y", fitted, "LocalDiscriminantEmbedding", plain, labels=vector)
    assert_refused("labels", plot.embedding, plain, vector)
    for rows in plain, chunked(plain):
        model = fitted("KCKPCA", plain)
        for call in model.fit, model.partial_fit, model.score:
            assert_refused("sample_weight", call, rows, sample_weight=vector)


@pytest.mark.parametrize("labels", [["a", "b", np.nan] * 16, np.array(["a", None] * 24)])
def test_a_missing_label_among_words(labels):
    with pytest.raises(ValueError, match="y contains NaN"):
        fitted("LocalDiscriminantEmbedding", ROWS, labels=labels)
    with pytest.raises(ValueError, match="partition contains NaN"):
        kcpca.KCKPCA(partition=labels).fit(ROWS)


def test_an_operator_refuses_a_masked_vector():
    operator, vector = pairwise.KernelOperator(ROWS), masked(WEIGHTS * 1.0)
    for call in operator.matvec, operator.rmatvec, operator.__matmul__, operator.__rmatmul__:
        with pytest.raises(ValueError, match="V contains NaN"):
            call(vector)


IN_PARTS = ("loadmat", "byte-swapped memmap", "matrix", "masked nowhere", "h5py", "zarr", "xarray")


@pytest.mark.parametrize("form", [*IN_PARTS, "xarray over dask", "dask frame of nullable types"])
def test_long_arrays_are_read_in_parts(form, monkeypatch):
    plain = PLAIN["float64"]
    model = kcpca.KCKPCA(n_landmarks=12, random_state=0)
    expected = clone(model).fit_transform(plain, sample_weight=WEIGHTS - 1)
    monkeypatch.setattr(import_module("kcpca._rows.block"), "BLOCK_ROWS", 24)
    X = FORMS[form].make(plain)
    assert isinstance(open_rows(X, None), Chunks)
    assert_same(model.fit_transform(X, sample_weight=WEIGHTS - 1), expected)
    with pytest.raises(ValueError, match="masked"):
        model.fit(masked(plain))


@pytest.mark.parametrize("form", ["loadmat", "ctypes", "memmap", "matrix", "pandas"])
def test_rows_are_not_copied_where_a_view_will_do(form):
    X = pd.DataFrame(PLAIN["float64"]) if form == "pandas" else FORMS[form].make(PLAIN["float64"])
    assert np.shares_memory(open_rows(X, None), np.asarray(X))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("make", [with_order_spelt_out, swapped, mapped])
def test_every_form_of_out(make, dtype):
    X = PLAIN[dtype]
    K, out, vector = dense_gram(X, X, gamma=1e-3), np.zeros((48, 48), dtype), np.zeros(48, dtype)
    out, vector = make(out), make(vector)
    assert pairwise.gram(X, out=out, gamma=1e-3) is out
    assert pairwise.kernel_matmul(X, None, X[:, 3], out=vector, gamma=1e-3) is vector
    assert_allclose(out, K, atol=1e-5)
    assert_allclose(vector, K @ X[:, 3], atol=1e-4)


@pytest.mark.parametrize("form", ["pandas", "polars", "dask frame"])
def test_columns_in_another_order_are_refused(form):
    X = FORMS[form].make(PLAIN["float64"])
    for name in MODELS:
        with pytest.raises(ValueError, match="feature names"):
            getattr(fitted(name, X), methods_of(name)[0])(X[["x1", "x0", "x2", "x3"]])


def test_a_filtered_dask_frame_with_its_own_weights():
    table = frame(PLAIN["float64"]).assign(weight=WEIGHTS, place=np.arange(48))
    lazy, model = partitioned(table), kcpca.KernelKMeans(2, random_state=0)
    labels = []
    for rows in table[table.place > 25], lazy[lazy.place > 25]:  # one partition is empty
        labels.append(model.fit(rows[["x0", "x1"]], sample_weight=rows.weight).labels_)
    assert_array_equal(labels[1].compute(), labels[0])


def test_a_dask_frame_keeps_its_names_and_its_index():
    table = frame(PLAIN["float64"]).set_axis(pd.date_range("2020", periods=48))
    X, monitor = partitioned(table), fitted("KernelPCAMonitor", table)
    pd.testing.assert_frame_equal(
        monitor.contributions(X), monitor.contributions(table), check_freq=False
    )
    assert_array_equal(plot.control_chart(monitor, X).artists_["line"].get_xdata(), table.index)
