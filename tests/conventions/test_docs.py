import doctest
import re
from pathlib import Path

import pytest

import kcpca

ROOT = Path(__file__).parents[2]
PACKAGES = [
    kcpca.pairwise,
    kcpca.decomposition,
    kcpca.cluster,
    kcpca.manifold,
    kcpca.monitor,
    kcpca.neighbors,
    kcpca.plot,
]
PUBLIC = [
    kcpca.show_config,
    kcpca.get_include,
    *(getattr(p, name) for p in PACKAGES for name in p.__all__),
]
PUBLIC += [kcpca.KCKPCA.partial_fit, kcpca.KCKPCA.denoise]


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_docstring_examples(public):
    test = doctest.DocTestParser().get_doctest(public.__doc__, {}, public.__name__, None, None)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted
    assert not failed


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = {
    f"{page.stem}-{number}": block
    for page in PAGES
    for number, block in enumerate(
        re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    )
}


@pytest.mark.parametrize("block", BLOCKS)
def test_code_in_the_manual_runs(block):
    exec(BLOCKS[block], {})
