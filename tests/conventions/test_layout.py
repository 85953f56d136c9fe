"""Imports point down the table in docs/how-it-works.md."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "kcpca"
TABLE = (ROOT / "docs" / "how-it-works.md").read_text("utf-8").partition("## The source")[2]
LEVELS = {
    name: level
    for level, cell in enumerate(re.findall(r"^\| (`.*?) \|", TABLE, re.MULTILINE))
    for name in re.findall(r"`(\w+)", cell)
}
FILES = [
    path.relative_to(SOURCE)
    for path in sorted(SOURCE.rglob("*.p*"))
    if path.suffix in (".py", ".pyx", ".pxd") and path != SOURCE / "__init__.py"
]


def test_no_import_points_up():
    assert len(FILES) > 100
    upward = [
        (str(path), name)
        for path in FILES
        for name in re.findall(r"^\s*from kcpca\.(\w+)", (SOURCE / path).read_text("utf-8"), re.M)
        if LEVELS[name] < LEVELS[Path(path.parts[0]).stem]
    ]
    assert not upward
