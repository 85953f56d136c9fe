from kcpca._loops.schedule cimport Task
from kcpca._loops.walk cimport Plan, Workspace

cdef void multiply(const Plan* plan, Workspace* space, const Task* task) noexcept nogil
cdef void power_step(const Plan* plan, Workspace* space, const Task* task) noexcept nogil
cdef void assign(const Plan* plan, Workspace* space, const Task* task) noexcept nogil
cdef void multiply_few(const Plan* plan, Workspace* space, const Task* task) noexcept nogil
cdef void store(const Plan* plan, Workspace* space, const Task* task) noexcept nogil
cdef void diagonal(const Plan* plan, Workspace* space, const Task* task) noexcept nogil
