# The kernel engine, for other extensions. docs/cython.md is its manual.
#
# No function needs the GIL, raises, or keeps anything. Matrices are row-major and aligned to their
# type; a leading dimension counts the values from one row to the next. Results must not overlap
# inputs. Functions whose names start with s work in float32, and those with d in float64.
#
# Sizes are at least 1, but for m, which may be 0. All the fields of a Kernel must be finite, and
# gamma and degree not negative, whether its type uses them or not.
#
# n_threads: 0 takes those that the process is allowed. Inside an OpenMP region, pass 1.

ctypedef enum Status:
    OK = 0
    BAD_ARGUMENT = 1  # nothing was written
    NOT_FINITE = 2  # in an input, a kernel value or a sum
    NO_MEMORY = 3

ctypedef enum KernelType:
    RBF = 0  # exp(-gamma |x - y|^2)
    POLY = 1  # (gamma x.y + coef0)^degree
    LINEAR = 2  # x.y
    SIGMOID = 3  # tanh(gamma x.y + coef0)
    COSINE = 4  # x.y / |x| |y|
    LAPLACIAN = 5  # exp(-gamma |x - y|_1)
    MATERN12 = 6  # exp(-r), with r = sqrt(gamma) |x - y|
    MATERN32 = 7  # (1 + s) exp(-s), with s = sqrt(3) r
    MATERN52 = 8  # (1 + s + s^2 / 3) exp(-s), with s = sqrt(5) r
    CHI2 = 9  # exp(-gamma sum (x - y)^2 / (x + y)); a negative entry is a bad argument
    TANIMOTO = 10  # x.y / (|x|^2 + |y|^2 - x.y), and 1 for two rows of zeros

ctypedef struct Kernel:
    KernelType type
    double gamma, degree, coef0

# out (m, n) = K(x, y), for x (m, d) and y (n, d). Passing x as y uses the symmetry.
cdef Status sgram(
    const Kernel* kernel, Py_ssize_t m, Py_ssize_t n, Py_ssize_t d, const float* x, Py_ssize_t ldx,
    const float* y, Py_ssize_t ldy, float* out, Py_ssize_t ldout, int n_threads) noexcept nogil
cdef Status dgram(
    const Kernel* kernel, Py_ssize_t m, Py_ssize_t n, Py_ssize_t d, const double* x, Py_ssize_t ldx,
    const double* y, Py_ssize_t ldy, double* out, Py_ssize_t ldout, int n_threads) noexcept nogil

# out (m, p) = K(x, y) v, for v (n, p), without holding K.
cdef Status smatmul(
    const Kernel* kernel, Py_ssize_t m, Py_ssize_t n, Py_ssize_t d, Py_ssize_t p, const float* x,
    Py_ssize_t ldx, const float* y, Py_ssize_t ldy, const float* v, Py_ssize_t ldv, float* out,
    Py_ssize_t ldout, int n_threads) noexcept nogil
cdef Status dmatmul(
    const Kernel* kernel, Py_ssize_t m, Py_ssize_t n, Py_ssize_t d, Py_ssize_t p, const double* x,
    Py_ssize_t ldx, const double* y, Py_ssize_t ldy, const double* v, Py_ssize_t ldv, double* out,
    Py_ssize_t ldout, int n_threads) noexcept nogil

# One step of kernel K-means on x (n, d), whose rows have labels from 0 to k - 1, and weights or
# NULL. distances (n, k) = each row's squared distance in feature space from each cluster's mean:
# infinite for a cluster without weight; below zero by rounding, or for an indefinite kernel.
# nearest (n) = the first cluster at the least. It may be `labels`, or NULL.
cdef Status skmeans_step(
    const Kernel* kernel, Py_ssize_t n, Py_ssize_t d, Py_ssize_t k, const float* x, Py_ssize_t ldx,
    const Py_ssize_t* labels, const float* weights, float* distances, Py_ssize_t lddistances,
    Py_ssize_t* nearest, int n_threads) noexcept nogil
cdef Status dkmeans_step(
    const Kernel* kernel, Py_ssize_t n, Py_ssize_t d, Py_ssize_t k, const double* x, Py_ssize_t ldx,
    const Py_ssize_t* labels, const double* weights, double* distances, Py_ssize_t lddistances,
    Py_ssize_t* nearest, int n_threads) noexcept nogil
