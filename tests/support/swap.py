"""A pytest plugin that puts our drop-ins in the place of scikit-learn's. See test_drop_ins.py."""

from importlib import import_module

import pytest

# Each module of tests, and the names to swap in the package that it tests.
MODULES = {
    "sklearn.decomposition.tests.test_kernel_pca": ["KernelPCA"],
    "sklearn.cluster.tests.test_spectral": ["SpectralClustering", "spectral_clustering"],
    "sklearn.manifold.tests.test_spectral_embedding": ["SpectralEmbedding", "spectral_embedding"],
    "sklearn.manifold.tests.test_isomap": ["Isomap"],
    "sklearn.manifold.tests.test_locally_linear": [
        "LocallyLinearEmbedding",
        "locally_linear_embedding",
    ],
    "sklearn.tests.test_kernel_approximation": ["Nystroem"],
    "sklearn.neighbors.tests.test_graph": ["KNeighborsTransformer"],
    "sklearn.neighbors.tests.test_neighbors_pipeline": ["KNeighborsTransformer"],
}

EXCEPTIONS = {
    "test_precomputed_kernel_not_psd[randomized]": "It pins the randomized solver's failure.",
    "test_singular_matrix": "It pins ARPACK's failure on equal rows.",
    "test_error_pyamg_not_available": "It pins the amg solver's failure without PyAMG.",
    "test_spectral_clustering_with_arpack_amg_solvers": "Without PyAMG, it pins that failure too.",
    "test_fallback_amg": "With PyAMG, it pins that solver's failure on dense or small graphs.",
    "test_spectral_eigen_tol_auto": "It patches a private module.",
    "test_verbose": "It pins printed text.",
}


def package(library, module):
    name = module.replace(".tests.test_", ".").split(".")[1]
    return import_module(f"{library}.{name}")


def pytest_configure():
    for module, names in MODULES.items():
        for name in names:
            setattr(package("sklearn", module), name, getattr(package("kcpca", module), name))


def pytest_collection_modifyitems(items):
    for item in items:
        module = item.module.__name__
        for name in MODULES[module]:
            used = getattr(item.module, name, None) or getattr(package("sklearn", module), name)
            assert used is getattr(package("kcpca", module), name)
        if reason := EXCEPTIONS.get(item.name) or EXCEPTIONS.get(item.originalname):
            item.add_marker(pytest.mark.xfail(reason=reason))
