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
    kcpca.kernel_approximation,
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


def code_on(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if code_on(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_code_in_the_manual_runs(page, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    exec("".join(code_on(page)), {})
