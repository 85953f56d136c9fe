"""The definition of a kernel function."""

import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from kcpca._checks import check_gamma, check_number, check_word, given_type, is_a, stored_values
from kcpca._loops.tiles import kernel_traits
from kcpca._typing import Array, GramRows, Points, saved_as


class Traits(NamedTuple):
    """What follows from a kernel's line in _loops/tiles.pyx."""

    is_public: bool
    sum: str  # over the columns
    has_gamma: bool
    is_smooth: bool


TRAITS = {name: Traits(*traits) for name, traits in kernel_traits().items()}
TRAITS["callable"] = TRAITS["precomputed"]
TILED_KERNELS = tuple(name for name, traits in TRAITS.items() if traits.is_public)
KERNEL_NAMES = (*TILED_KERNELS, "polynomial", "precomputed")
KERNEL_OBJECTS = "sklearn.gaussian_process.kernels"
# For each sum that is a distance: its power, and the kernel that is the sum itself.
DISTANCES = {
    "squares": (2, "minus_sqeuclidean"),
    "absolute": (1, "minus_cityblock"),
    "chi2": (1, "additive_chi2"),
}


class NotFiniteError(ValueError):
    """A kernel value, or a sum of them, is infinite or undefined."""


@saved_as(
    "kernel",
    "name gamma degree coef0 function row_type has_matrix_rows drop_constant drop_limit origin "
    "column_gammas",
)
class Kernel(NamedTuple):
    """A kernel function.

    Some more names serve us: the DISTANCES, and "screening", which is -|gamma (x - y)|^2 / 2 by the
    quick formula that cancels.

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
    column_gammas: Array | None = None  # each column's own, over gamma: the largest is 1

    @property
    def sum(self) -> str:
        return TRAITS[self.name].sum

    @property
    def has_gamma(self) -> bool:
        return TRAITS[self.name].has_gamma

    @property
    def decays(self) -> bool:
        """Whether it falls from 1 to 0 with a distance."""
        return self.has_gamma and self.sum in DISTANCES

    @property
    def splits(self) -> bool:
        """Whether rows that share no column have a value a a' + b + b', in numbers of their own."""
        return self.name in TILED_KERNELS and not self.name.startswith("matern")

    @property
    def may_have_low_rank(self) -> bool:
        """Its matrix is positive but for a constant, and its eigenvalues may fall fast."""
        is_positive = self.decays or (self.name == "poly" and self.coef0 >= 0)
        return is_positive and self.is_smooth

    @property
    def column_scales(self) -> Array | None:
        """By which the rows are multiplied, so that one gamma serves."""
        if self.column_gammas is None:
            return None
        return self.column_gammas ** (1 / (self.distance_power or 2))

    @property
    def is_object(self) -> bool:
        """Whether the function is one of scikit-learn's kernel objects."""
        return is_a(self.function, KERNEL_OBJECTS, "Kernel")

    @property
    def takes_blocks(self) -> bool:
        """Whether the function gives a matrix, and not the value for two rows."""
        return self.is_object or is_a(self.function, "kcpca.pairwise", "blockwise")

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
        return TRAITS[self.name].is_smooth and not self.is_fractional

    @property
    def is_fractional(self) -> bool:
        """Whether it is a power that a negative base does not have."""
        return self.name == "poly" and self.degree % 1 != 0

    @property
    def distance_power(self) -> int:
        """p, if the kernel is a function of a distance that grows as the rows to the p; else 0."""
        return DISTANCES.get(self.sum, (0,))[0]

    @property
    def distance(self) -> Kernel:
        """Minus that distance; or if there is none, the squared Euclidean one."""
        name = DISTANCES.get(self.sum, DISTANCES["squares"])[1]
        return Kernel(name, column_gammas=self.column_gammas)

    def usual_gamma(self, n_features: int) -> float:
        """What None stands for, as in scikit-learn."""
        return 1.0 if self.name == "chi2" else 1 / n_features

    def with_gamma(self, gamma: float | Array) -> Kernel:
        if not isinstance(gamma, np.ndarray):
            return self._replace(gamma=gamma, column_gammas=None)
        largest = float(gamma.max())
        is_uneven = self.has_gamma and gamma.min() < largest
        return self._replace(gamma=largest, column_gammas=gamma / largest if is_uneven else None)

    def check_domain(self, points: Points) -> None:
        if self.sum != "chi2" or isinstance(points, GramRows):
            return
        if (least := stored_values(points).min(initial=0)) < 0:
            raise ValueError(
                f"X contains negative values, such as {least:g}. The {self.name} kernel takes none."
            )

    def with_params(self, params: dict[str, Any]) -> Kernel:
        """Keyword arguments, which only a function takes."""
        if params and self.is_object:
            raise ValueError(
                f"kernel_params is for a function. Set {list(params)} on {self.function!r} itself."
            )
        if not (self.function and params):
            return self
        function = partial(self.function, **params)
        return self._replace(
            function=type(self.function)(function) if self.takes_blocks else function
        )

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
# Those that are largest between equal rows.
AFFINITY_KERNELS = (*(name for name in TILED_KERNELS if Kernel(name).decays), "tanimoto")


def check_kernel(kernel: Any, degree: Any = 3, coef0: Any = 1) -> Kernel:
    """All but its gamma, which may depend on the rows."""
    degree, coef0 = check_number(degree, "degree", 0), check_number(coef0, "coef0")
    if callable(kernel):
        is_object = is_a(kernel, KERNEL_OBJECTS, "Kernel")
        return Kernel("callable", function=_noiseless_copy(kernel) if is_object else kernel)
    name = check_word(kernel, "kernel", KERNEL_NAMES, " or a callable")
    return Kernel("poly" if name == "polynomial" else name, 1.0, degree, coef0)


def given_gamma(gamma: Any, kernel: Kernel, n_features: int) -> float | Array:
    """For a parameter that is not the name of a rule."""
    return kernel.usual_gamma(n_features) if gamma is None else check_gamma(gamma, n_features)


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
