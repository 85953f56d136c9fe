"""A kernel matrix as a SciPy linear operator."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from kcpca._checks import check_flag, check_number, plain_array, unmasked
from kcpca._engine.operands import check_operands, product
from kcpca._rows import Rows
from kcpca._rows.conditioning import condition
from kcpca._typing import Array, Gamma, GramRows


class KernelOperator(LinearOperator):
    """K(X, Y) as a :class:`scipy.sparse.linalg.LinearOperator` that never holds the matrix.

    Each product computes the kernel values again, so a block of columns costs little more than
    one. The operator refers to X and Y; it does not copy them.

    Parameters
    ----------
    X, Y
        As for :func:`gram`.
    center : bool, default=False
        Whether to subtract the means of the rows and of the columns: ``H K H``.
    alpha : float, default=0
        Added to the diagonal, after centring. The operator must then be square.
    kernel, gamma, degree, coef0, n_jobs
        As for :func:`gram`.

    Examples
    --------
    Kernel ridge regression by conjugate gradients:

    >>> import numpy as np
    >>> from scipy.sparse.linalg import cg
    >>> from kcpca.pairwise import KernelOperator
    >>> X = np.linspace(0, 6, 500)[:, None]
    >>> ridge = KernelOperator(X, alpha=0.1)
    >>> weights, _ = cg(ridge, np.sin(X[:, 0]))
    >>> (KernelOperator([[np.pi / 2]], X) @ weights).round(2)
    array([1.])
    """

    def __init__(
        self,
        X: ArrayLike,
        Y: ArrayLike | None = None,
        *,
        center: bool = False,
        alpha: float = 0,
        kernel: str | Callable[..., float] = "rbf",
        gamma: Gamma = None,
        degree: float = 3,
        coef0: float = 1,
        n_jobs: int | None = None,
    ) -> None:
        self._engine, self._x, self._y = check_operands(X, Y, kernel, gamma, degree, coef0, n_jobs)
        self.center, self.alpha = check_flag(center, "center"), check_number(alpha, "alpha")
        shape = self._x.shape[0], self._y.shape[0]
        if self.alpha and shape[0] != shape[1]:
            raise ValueError(f"alpha needs a square operator, but the shape is {shape}.")
        if self.center and not isinstance(self._x, GramRows):
            pilot = condition(Rows(self._y), self._engine, np.random.default_rng(0))
            self._engine = self._engine._replace(kernel=pilot.engine.kernel)
        super().__init__(np.float32 if self._engine.float32 else np.float64, shape)

    def dot(self, x: Any) -> Any:
        """The product with a vector, a matrix, a number or another operator."""
        return super().dot(unmasked(x, "V"))  # SciPy drops a mask before `_matmat` sees it

    def __rmul__(self, x: Any) -> Any:
        return super().__rmul__(unmasked(x, "V"))

    def _matmat(self, V: Array) -> Array:
        V = plain_array(V, "V")
        if np.iscomplexobj(V):
            return self._matmat(V.real) + 1j * self._matmat(V.imag)
        result = product(self._engine, self._x, self._y, _centred(V) if self.center else V)
        if self.center:
            result = _centred(result)
        if self.alpha:
            result += self.alpha * V
        return result

    def _adjoint(self) -> KernelOperator:
        flipped = copy.copy(self)
        flipped._x, flipped._y, flipped.shape = self._y, self._x, self.shape[::-1]
        if isinstance(self._x, GramRows):
            flipped._x = GramRows(self._x.matrix.T)  # type: ignore[arg-type]
            flipped._y = GramRows(flipped._x.matrix, self._x.index)
        return flipped

    _transpose = _adjoint


def _centred(V: Array) -> Array:
    mean = V.mean(axis=0, dtype=np.float64)
    return V - (mean.astype(np.float32) if V.dtype == np.float32 else mean)
