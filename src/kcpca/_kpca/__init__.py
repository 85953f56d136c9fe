"""Kernel PCA: approximate on landmarks, or exact. Both give one Expansion."""

from kcpca._kpca.approximate import Approximation, approximate
from kcpca._kpca.exact import exact
from kcpca._kpca.expansion import Directions, Expansion, first_columns
from kcpca._kpca.inverse import Inverse, fit_inverse, tuned_inverse
from kcpca._kpca.linear import is_plain_pca, plain_pca
from kcpca._kpca.overlap import Overlap, has_gradient
from kcpca._kpca.preimage import Denoiser
from kcpca._kpca.rayleigh_ritz import Fit
from kcpca._kpca.subspace import Subspace, leverage_sampler
from kcpca._kpca.target import ALL, Target

__all__ = [
    "ALL",
    "Approximation",
    "Denoiser",
    "Directions",
    "Expansion",
    "Fit",
    "Inverse",
    "Overlap",
    "Subspace",
    "Target",
    "approximate",
    "exact",
    "first_columns",
    "fit_inverse",
    "has_gradient",
    "is_plain_pca",
    "leverage_sampler",
    "plain_pca",
    "tuned_inverse",
]
