"""The update of candid covariance-free incremental PCA, a row at a time."""

from libc.math cimport sqrt

from kcpca._loops.tiles cimport Tiles, double_tiles

import numpy as np

cdef double DEFLATION_ROUNDING = 1e-24  # what it leaves of the squared length of a row that it took


def update(
    const double[:, ::1] rows, double[::1] mean, double[:, ::1] directions, double[::1] variances,
    Py_ssize_t n_seen, double amnesia
):
    """Changes the last three arrays in place, and returns the rows' sum of squares about the mean.

    Each vector v of the method is kept as its direction and its length, the variance.
    """
    cdef const Tiles* tiles = double_tiles()
    cdef Py_ssize_t n_features = rows.shape[1], row, c, j
    cdef double[::1] residual = np.empty(n_features)
    cdef double* u = &residual[0]
    cdef double* v
    cdef double t, new_share, old, new, along, whole, left, length, squares = 0
    with nogil:
        for row in range(rows.shape[0]):
            t = n_seen + row + 1
            new = 1 / t
            for j in range(n_features):
                mean[j] += (rows[row, j] - mean[j]) * new
                u[j] = rows[row, j] - mean[j]
            whole = tiles.dot(u, u, n_features)
            squares += whole * t / (t - 1) if t > 1 else 0
            new_share = (1 + min(amnesia, max(0.0, t - 2))) / t

            for c in range(directions.shape[0]):
                v = &directions[c, 0]
                if variances[c] == 0:
                    left = tiles.dot(u, u, n_features)
                    if left > DEFLATION_ROUNDING * whole:
                        variances[c], length = left * new_share, sqrt(left)
                        for j in range(n_features):
                            v[j] = u[j] / length
                    break
                along = tiles.dot(u, v, n_features)
                old = 1 - new_share
                new = new_share * along / variances[c]
                for j in range(n_features):
                    v[j] = old * v[j] + new * u[j]
                length = sqrt(tiles.dot(v, v, n_features))
                variances[c] *= length
                new = 1 / length if length else 0
                along = tiles.dot(u, v, n_features) * new
                for j in range(n_features):
                    v[j] *= new
                    u[j] -= along * v[j]
    return squares
