"""Draws the pictures of the first page and the tutorial, by running the code on those pages."""

import re
from contextlib import chdir
from pathlib import Path

DOCS = Path(__file__).resolve().parent

with chdir(DOCS / "images"):
    for page in "index.md", "tutorial.md":
        text = (DOCS / page).read_text("utf-8")
        exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
