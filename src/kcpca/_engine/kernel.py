"""The definition of a kernel function."""

import copy
from functools import partial
from typing import Any, NamedTuple

import scipy.sparse

from kcpca._checks import check_number, check_word, given_type, is_a
from kcpca._typing import Array, saved_as

TILED_KERNELS = ("rbf", "poly", "linear", "sigmoid", "cosine", "laplacian")
KERNEL_NAMES = (*TILED_KERNELS, "polynomial", "precomputed")
KERNEL_OBJECTS = "sklearn.gaussian_process.kernels"


class NotFiniteError(ValueError):
    """A kernel value, or a sum of them, is infinite or undefined."""


@saved_as(
    "kernel",
    "name gamma degree coef0 function row_type has_matrix_rows drop_constant drop_limit origin",
)
class Kernel(NamedTuple):
    """A kernel function.

    Three more names serve us: "minus_sqeuclidean", "minus_cityblock", and "screening", which is
    -|gamma (x - y)|^2 / 2 by the quick formula that cancels.

    Distances in feature space survive three changes that keep large constants out of the values:
    `drop_constant` subtracts the kernel's value at gamma = 0, `drop_limit` subtracts 1 from the
    sigmoid kernel, and `origin` is subtracted from the rows of the linear kernel.
    """

    name: str
    gamma: float = 1.0
    degree: float = 3.0
    coef0: float = 1.0
    function: Any = None  # when the name is "callable"
    row_type: str = "float64"  # as the user gave them: a callable may rely on that
    has_matrix_rows: bool = False  # sparse matrices, for which * is a product, and not arrays
    drop_constant: bool = False
    drop_limit: bool = False
    origin: Array | None = None

    @property
    def has_gamma(self) -> bool:
        return self.name in ("rbf", "laplacian", "poly", "sigmoid")

    @property
    def takes_blocks(self) -> bool:
        """Whether the function is a kernel object of scikit-learn's, and not one of two rows."""
        return is_a(self.function, KERNEL_OBJECTS, "Kernel")

    @property
    def is_linear(self) -> bool:
        """Whether the rows, shifted or scaled, are their own features."""
        return self.name in ("linear", "cosine")

    @property
    def is_indefinite(self) -> bool:
        return self.name == "sigmoid"

    @property
    def is_unbounded(self) -> bool:
        return self.name in ("poly", "linear")

    @property
    def is_smooth(self) -> bool:
        return self.name not in ("callable", "laplacian") and not self.is_fractional

    @property
    def is_fractional(self) -> bool:
        """Whether it is a power that a negative base does not have."""
        return self.name == "poly" and self.degree % 1 != 0

    @property
    def distance_power(self) -> int:
        """p, if the kernel is a function of the sum of |x - y|^p; else 0."""
        if self.name in ("rbf", "minus_sqeuclidean"):
            return 2
        return int(self.name in ("laplacian", "minus_cityblock"))

    def with_params(self, params: dict[str, Any]) -> Kernel:
        """Keyword arguments, which only a function of two rows takes."""
        if params and self.takes_blocks:
            raise ValueError(
                f"kernel_params is for a function. Set {list(params)} on {self.function!r} itself."
            )
        if not (self.function and params):
            return self
        return self._replace(function=partial(self.function, **params))

    def for_rows(self, X: Any) -> Kernel:
        """Notes the form of the user's rows, which are valid, if a callable is to see them."""
        if self.function is None:
            return self
        dtype = given_type(X)
        row_type = dtype.name if dtype.kind in "biu" else "float64"
        return self._replace(
            row_type=row_type, has_matrix_rows=isinstance(X, scipy.sparse.spmatrix)
        )

    def not_finite_error(self) -> NotFiniteError:
        if self.is_fractional:
            message = (
                f"The polynomial kernel is not finite: degree={self.degree:g} is fractional, so "
                "gamma * x.y + coef0 must not be negative, nor its power overflow. Use a whole "
                "degree, a larger coef0 or a smaller gamma."
            )
        elif self.name == "poly":
            message = (
                f"The polynomial kernel overflows with degree={self.degree:g} and "
                f"gamma={self.gamma:g}. Lower one of them, scale X down, or use float64."
            )
        elif self.name == "callable":
            message = "The function given as kernel returned NaN or infinity."
        else:
            message = "Sums of products of X overflow. Scale X down, or use float64."
        return NotFiniteError(message)


PRECOMPUTED = Kernel("precomputed")


def check_kernel(kernel: Any, gamma: Any, degree: Any, coef0: Any) -> Kernel:
    gamma = check_number(gamma, "gamma", 0)
    degree, coef0 = check_number(degree, "degree", 0), check_number(coef0, "coef0")
    if callable(kernel):
        is_object = is_a(kernel, KERNEL_OBJECTS, "Kernel")
        return Kernel("callable", function=_noiseless_copy(kernel) if is_object else kernel)
    name = check_word(kernel, "kernel", KERNEL_NAMES, " or a callable")
    return Kernel("poly" if name == "polynomial" else name, gamma, degree, coef0)


def _noiseless_copy(kernel: Any) -> Any:
    """A copy, since `set_params` changes a kernel object in place.

    scikit-learn's estimators call k(X, Y), to which a WhiteKernel adds nothing, even if Y is X.
    Without its noise, `diag` agrees with those values.
    """
    kernel = copy.deepcopy(kernel)
    for term in kernel, *kernel.get_params().values():
        if is_a(term, KERNEL_OBJECTS, "WhiteKernel"):
            term.noise_level = 0.0
    return kernel
