"""Process monitoring: codes, standard units, T² and SPE, their limits, and each variable's part."""

from kcpca._monitoring.codes import rows_with_codes
from kcpca._monitoring.contributions import Contributions
from kcpca._monitoring.gauge import STATISTICS, Gauge
from kcpca._monitoring.limits import calibrated_limits, folds
from kcpca._monitoring.standardiser import Standardiser

__all__ = [
    "STATISTICS",
    "Contributions",
    "Gauge",
    "Standardiser",
    "calibrated_limits",
    "folds",
    "rows_with_codes",
]
