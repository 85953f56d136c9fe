# Cuts a kernel matrix into blocks, and orders them in rounds. No two tasks of a round add to the
# same rows, and the order depends on shapes alone: results have the same bits on any thread count.
# A *task* is a block of X against a block of Y. A *slot* is a copy of the result, so that tasks
# which add to the same rows can share a round; the slots are summed at the end.

from kcpca._loops.tiles cimport ceil_divide, round_up

ctypedef enum Order:
    ANY_ORDER  # one round, since nothing is summed
    ALONG_Y  # a round takes the next few blocks of Y, each into its own slot, for all of X
    ALONG_X  # a round takes the next few blocks of X, each into its own slot; Y is one block
    ROUND_ROBIN  # Y is X: the diagonal, and then each pair of blocks once

ctypedef struct Split:
    Py_ssize_t count, size, n_blocks

ctypedef struct Schedule:
    Order order
    Split x, y
    Py_ssize_t n_slots, n_rounds, n_tasks  # tasks in the largest round

ctypedef struct Task:
    Py_ssize_t x_first, x_count, y_first, y_count, slot
    bint is_first  # its rows of the result hold nothing yet
    bint has_mirror  # it also stands for its transpose


cdef inline Split split(Py_ssize_t count, Py_ssize_t most, Py_ssize_t multiple) noexcept nogil:
    """Nearly equal blocks of about `most` rows, in a number that threads can share evenly."""
    cdef Py_ssize_t n_blocks = ceil_divide(count, most)
    if n_blocks > 2:
        n_blocks = round_up(n_blocks, 4)
    cdef Py_ssize_t size = round_up(ceil_divide(count, n_blocks), multiple)
    return Split(count, size, ceil_divide(count, size))


cdef inline Schedule schedule(Order order, Split x, Split y, Py_ssize_t n_slots) noexcept nogil:
    cdef Schedule plan
    plan.order, plan.x, plan.y, plan.n_slots = order, x, y, n_slots
    if order == ALONG_Y:
        plan.n_rounds, plan.n_tasks = ceil_divide(y.n_blocks, n_slots), x.n_blocks * n_slots
    elif order == ALONG_X:
        plan.n_rounds, plan.n_tasks = ceil_divide(x.n_blocks, n_slots), n_slots
    elif order == ROUND_ROBIN:
        plan.n_rounds, plan.n_tasks = round_up(x.n_blocks, 2), x.n_blocks
    else:
        plan.n_rounds, plan.n_tasks = 1, x.n_blocks * y.n_blocks
    return plan


cdef inline bint find_task(
    const Schedule* plan, Py_ssize_t round, Py_ssize_t index, Task* task
) noexcept nogil:
    """Describes a round's task. Returns false if the round has none with that index."""
    cdef Py_ssize_t i = index % plan.x.n_blocks, j = index // plan.x.n_blocks
    cdef Py_ssize_t circle = plan.n_rounds - 1
    task.slot = 0
    if plan.order == ALONG_Y:
        task.slot = j
        j += round * plan.n_slots
    elif plan.order == ALONG_X:
        task.slot = index
        i += round * plan.n_slots
    elif plan.order == ROUND_ROBIN and round == 0:
        j = i
    elif plan.order == ROUND_ROBIN:
        # As in a tournament: one block stays put, and the others turn in a circle.
        if 2 * index > circle:
            return False
        i = (round + index) % circle
        j = (round + circle - index) % circle if index else circle
        i, j = min(i, j), max(i, j)
    task.x_first, task.y_first = i * plan.x.size, j * plan.y.size
    task.x_count = min(plan.x.size, plan.x.count - task.x_first)
    task.y_count = min(plan.y.size, plan.y.count - task.y_first)
    task.is_first = round == 0
    task.has_mirror = plan.order == ROUND_ROBIN and round > 0
    return task.x_count > 0 and task.y_count > 0
