"""A pytest plugin that runs scikit-learn's own tests on our drop-ins.

PYTHONPATH=tests pytest -p swap --pyargs sklearn.decomposition.tests.test_kernel_pca
"""

import pytest
import sklearn.decomposition

import kcpca

EXCEPTIONS = {
    "test_precomputed_kernel_not_psd[randomized]": (
        "It pins one solver's failure: the randomized one takes a negative eigenvalue for a large one."
    ),
}


def pytest_configure():
    sklearn.decomposition.KernelPCA = kcpca.KernelPCA


def pytest_collection_modifyitems(items):
    for item in items:
        assert item.module.KernelPCA is kcpca.KernelPCA
        if item.name in EXCEPTIONS:
            item.add_marker(pytest.mark.xfail(reason=EXCEPTIONS[item.name], strict=True))
