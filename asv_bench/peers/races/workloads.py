"""The rows on which both KCKPCA and KernelKMeans meet the expert peers, which work in float32."""

from benchmarks.data import Rows

NARROW = Rows("patches", 1_100_000, 16, "float32")
MEDIUM = Rows("patches", 260_000, 49, "float32")
WIDE = Rows("patches", 59_000, 784, "float32")

# Patches are the easy case: their spectrum falls quickly, and the defaults were tuned on them.
VARIED = [
    MEDIUM,
    Rows("flights", 327_346, 44, "float32"),
    Rows("sentences", 50_000, 384, "float32"),
    Rows("classification", 100_000, 20, "float32"),
    Rows("usps", 9298, 256, "float32"),
]
COUNTS = [2, 10, 50, 200]  # of components or clusters
