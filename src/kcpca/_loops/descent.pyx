"""A round of nearest-neighbour descent (Dong et al., 2011): each row tries its neighbours' own."""

from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memset

from kcpca._loops.select cimport (
    Selection, Selector, offer_once, prefetch, prefetch_row, squared_distance)

import numpy as np

cdef enum:
    N_GUIDES = 8  # of a row's links each way, whose own links are tried
    SEEN_BITS = 11


cdef class Links:
    """Who chose whom, in a search of rows among themselves whose heaps are full."""

    cdef int32_t[:, :, ::1] links  # (rows, 2, count): those it chose, and those that chose it

    def __init__(self, Selector selector):
        cdef const Selection* s = &selector.selection
        cdef Py_ssize_t n_rows = s.x.n_rows, count = selector.count, rank, i, j
        cdef int32_t[::1] n_choosers = np.zeros(n_rows, np.int32)
        self.links = np.empty((n_rows, 2, count), np.int32)
        with nogil:
            for i in range(n_rows):  # the nearer ones are towards the end of a heap
                for rank in range(count):
                    self.links[i, 0, rank] = s.ids[(i + 1) * count - 1 - rank]
                    self.links[i, 1, rank] = i
            for rank in range(count):
                for i in range(n_rows):
                    j = self.links[i, 0, rank]
                    if n_choosers[j] < count:
                        self.links[j, 1, n_choosers[j]] = i
                        n_choosers[j] += 1

    def explore(self, Selector selector, const Py_ssize_t[::1] rows):
        cdef const Selection* s = &selector.selection
        cdef Py_ssize_t count = self.links.shape[2], n_guides = min(count, <Py_ssize_t>N_GUIDES)
        cdef Py_ssize_t n_tried, place, way, at, i
        cdef int32_t[::1] tried = np.empty((2 * n_guides + 1) * 2 * count + 4, np.int32)
        cdef int32_t seen[1 << SEEN_BITS]  # it may forget, which only costs a distance
        with nogil:
            for place in range(rows.shape[0]):
                i = rows[place]
                for at in range(2 * n_guides):
                    prefetch(&self.links[self.links[i, at % 2, at // 2], 0, 0])
                memset(seen, 255, sizeof(seen))
                add_unseen(seen, &self.links[i, 0, 0], count, i, &tried[0], 0)
                n_tried = add_unseen(seen, &self.links[i, 1, 0], count, i, &tried[0], 0)
                for way in range(2):
                    for at in range(n_guides):
                        n_tried = add_unseen(
                            seen, &self.links[self.links[i, way, at], 0, 0], 2 * count, i,
                            &tried[0], n_tried)
                for at in range(n_tried):
                    prefetch_row(s, tried[min(at + 3, n_tried - 1)])
                    offer_once(s, i, squared_distance(s, i, tried[at]), tried[at])


cdef inline Py_ssize_t add_unseen(
    int32_t* seen, const int32_t* ids, Py_ssize_t count, Py_ssize_t own, int32_t* tried,
    Py_ssize_t n_tried
) noexcept nogil:
    cdef Py_ssize_t at
    cdef uint32_t slot
    for at in range(count):
        slot = <uint32_t>(<uint32_t>ids[at] * <uint32_t>2654435761U) >> (32 - SEEN_BITS)
        tried[n_tried] = ids[at]
        n_tried += (seen[slot] != ids[at]) & (ids[at] != own)
        seen[slot] = ids[at]
    return n_tried
