"""A pytest plugin that puts our drop-ins in the place of scikit-learn's. See test_drop_ins.py."""

from importlib import import_module

import pytest

import kcpca

# Each module of tests, and the names to swap in the package that it tests.
MODULES = {"sklearn.decomposition.tests.test_kernel_pca": ["KernelPCA"]}

EXCEPTIONS = {
    "test_precomputed_kernel_not_psd[randomized]": "It pins the randomized solver's failure.",
}


def pytest_configure():
    for module, names in MODULES.items():
        for name in names:
            setattr(import_module(module.split(".tests.")[0]), name, getattr(kcpca, name))


def pytest_collection_modifyitems(items):
    for item in items:
        for name in MODULES[item.module.__name__]:
            assert getattr(item.module, name) is getattr(kcpca, name)
        if item.name in EXCEPTIONS:
            item.add_marker(pytest.mark.xfail(reason=EXCEPTIONS[item.name], strict=True))
