"""The Cython files keep to the layers in pyproject.toml. import-linter reads only Python's."""

import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src" / "kcpca"
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
(CONTRACT,) = SETTINGS["tool"]["importlinter"]["contracts"]
DEPTHS = {
    name: depth
    for depth, layer in enumerate(CONTRACT["layers"])
    for name in re.findall(r"\w+", layer)
}
STATEMENT = re.compile(r"^ *(?:from +(\S+) +)?c?import +(\([^)]*\)|[^#\n]*)", re.MULTILINE)


def parts_imported(text, folders=()):
    """The packages and modules directly under kcpca that a file in those folders imports."""
    parts = set()
    for origin, names in STATEMENT.findall(text):
        if n_dots := len(origin) - len(origin.lstrip(".")):
            origin = ".".join(["kcpca", *folders[: len(folders) + 1 - n_dots], origin])
        for name in re.findall(r"([\w.]+)(?: +as +\w+)?", names):
            path = re.findall(r"\w+", f"{origin}.{name}")
            parts.update(path[1:2] if path[0] == "kcpca" else [])
    return parts


@pytest.mark.parametrize(
    "statement",
    [
        "from kcpca._rows.sums cimport total",
        "from kcpca import _rows",
        "from kcpca cimport (\n    _rows as rows)",
        "cimport kcpca._rows.sums as sums",
        "    import numpy, kcpca._rows  # kcpca.plot",
        "from .._rows import read",
        "from .. import _rows",
    ],
)
def test_each_way_to_import_is_seen(statement):
    assert parts_imported(statement, ["_loops"]) == {"_rows"}


def test_no_import_in_cython_points_up_or_sideways():
    imports = set()
    for path in [*SOURCE.rglob("*.pyx"), *SOURCE.rglob("*.pxd")]:
        *folders, _ = names = path.relative_to(SOURCE).with_suffix("").parts
        others = parts_imported(path.read_text("utf-8"), folders) - {names[0]}
        imports |= {(path.name, names[0], other) for other in others}
    assert ("_kernels.pyx", "_kernels", "_loops") in imports
    assert not {(file, other) for file, own, other in imports if DEPTHS[other] <= DEPTHS[own]}
