# cython: boundscheck=False, wraparound=False
"""Calls kcpca's engine on its own buffers, without the GIL. Rows may be slices of wider ones."""

from cython cimport floating
from cython.parallel cimport prange

from kcpca cimport cython_api as kc

TYPES = {
    "rbf": kc.RBF, "poly": kc.POLY, "linear": kc.LINEAR, "sigmoid": kc.SIGMOID,
    "cosine": kc.COSINE, "laplacian": kc.LAPLACIAN, "matern12": kc.MATERN12,
    "matern32": kc.MATERN32, "matern52": kc.MATERN52, "chi2": kc.CHI2, "tanimoto": kc.TANIMOTO}


cdef kc.Kernel kernel_of(name, double gamma):
    return kc.Kernel(type=TYPES.get(name, name), gamma=gamma, degree=3, coef0=1)


cdef check(kc.Status status):
    if status == kc.NO_MEMORY:
        raise MemoryError
    if status != kc.OK:
        raise ValueError("not finite" if status == kc.NOT_FINITE else "bad argument")


cdef Py_ssize_t ld(const floating[:, :] matrix) noexcept nogil:
    return matrix.strides[0] // <Py_ssize_t>sizeof(floating)


def gram(name, double gamma, const floating[:, :] x, const floating[:, :] y, floating[:, :] out):
    cdef kc.Kernel kernel = kernel_of(name, gamma)
    cdef Py_ssize_t m = len(x), n = len(y), d = x.shape[1]
    cdef kc.Status status
    with nogil:
        if floating is float:
            status = kc.sgram(
                &kernel, m, n, d, &x[0, 0], ld(x), &y[0, 0], ld(y), &out[0, 0], ld(out), 0)
        else:
            status = kc.dgram(
                &kernel, m, n, d, &x[0, 0], ld(x), &y[0, 0], ld(y), &out[0, 0], ld(out), 0)
    check(status)


def products(
    name, const double[::1] gammas, const floating[:, :] x, const floating[:, :] y,
    const floating[:, :] v, floating[:, :, :] out
):
    """out[i] = K(x, y) v with gammas[i]: one call on each thread of our own OpenMP loop."""
    cdef kc.Kernel kernel = kernel_of(name, 0)
    cdef Py_ssize_t i
    cdef int[::1] statuses = memoryview(bytearray(sizeof(int) * len(gammas))).cast("i")
    for i in prange(gammas.shape[0], nogil=True):
        statuses[i] = product(kernel, gammas[i], x, y, v, out[i])
    check(<kc.Status><int>max(statuses))


cdef kc.Status product(
    kc.Kernel kernel, double gamma, const floating[:, :] x, const floating[:, :] y,
    const floating[:, :] v, floating[:, :] out
) noexcept nogil:
    cdef Py_ssize_t m = x.shape[0], n = y.shape[0], d = x.shape[1], p = v.shape[1]
    kernel.gamma = gamma
    if floating is float:
        return kc.smatmul(
            &kernel, m, n, d, p, &x[0, 0], ld(x), &y[0, 0], ld(y), &v[0, 0], ld(v), &out[0, 0],
            ld(out), 1)
    else:
        return kc.dmatmul(
            &kernel, m, n, d, p, &x[0, 0], ld(x), &y[0, 0], ld(y), &v[0, 0], ld(v), &out[0, 0],
            ld(out), 1)


def kmeans_step(
    name, double gamma, const floating[:, :] x, Py_ssize_t[::1] labels,
    const floating[::1] weights, floating[:, :] out
):
    """Fills `out` with the distances, and moves each row to its nearest cluster."""
    cdef kc.Kernel kernel = kernel_of(name, gamma)
    cdef Py_ssize_t n = len(x), d = x.shape[1], k = out.shape[1]
    cdef const floating* w = NULL
    cdef kc.Status status
    if weights is not None:
        w = &weights[0]
    with nogil:
        if floating is float:
            status = kc.skmeans_step(
                &kernel, n, d, k, &x[0, 0], ld(x), &labels[0], w, &out[0, 0], ld(out), &labels[0],
                0)
        else:
            status = kc.dkmeans_step(
                &kernel, n, d, k, &x[0, 0], ld(x), &labels[0], w, &out[0, 0], ld(out), &labels[0],
                0)
    check(status)
