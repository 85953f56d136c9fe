"""Process monitoring: codes, standard units, T² and SPE, their limits, and each variable's part."""

from kcpca._monitoring.blame import Blame
from kcpca._monitoring.codes import rows_with_codes
from kcpca._monitoring.gauge import STATISTICS, Gauge
from kcpca._monitoring.limits import calibrated_limits, folds
from kcpca._monitoring.units import Units

__all__ = ["STATISTICS", "Blame", "Gauge", "Units", "calibrated_limits", "folds", "rows_with_codes"]
