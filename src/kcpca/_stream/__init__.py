"""A stream of rows, kept as a weighted summary whose size does not grow."""

from kcpca._stream.admission import check_batch
from kcpca._stream.calibration import ScoreMoments
from kcpca._stream.error import summary_error
from kcpca._stream.fit_sample import FitSample
from kcpca._stream.stand_ins import StandIns
from kcpca._stream.summary import Summary, summary_size
from kcpca._stream.weighted import Weighted

__all__ = [
    "FitSample",
    "ScoreMoments",
    "StandIns",
    "Summary",
    "Weighted",
    "check_batch",
    "summary_error",
    "summary_size",
]
