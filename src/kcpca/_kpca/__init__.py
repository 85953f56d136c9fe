"""Kernel PCA: approximate on landmarks, or exact. Both give one Expansion."""

from kcpca._kpca.exact import exact
from kcpca._kpca.expansion import Directions, Expansion, first_columns, residuals_of
from kcpca._kpca.fit import Fit, residual
from kcpca._kpca.growth import most_components
from kcpca._kpca.inverse import Inverse, fit_inverse, tuned_inverse
from kcpca._kpca.linear import is_plain_pca, plain_pca
from kcpca._kpca.methods import growing_to_tol, on_fixed_landmarks, papers_method, solve
from kcpca._kpca.overlap import Overlap, has_gradient
from kcpca._kpca.preimage import denoiser
from kcpca._kpca.start import Approximation
from kcpca._kpca.subspace import Subspace, leverage_sampler
from kcpca._kpca.target import ALL, Target
from kcpca._kpca.witnesses import probe_count
