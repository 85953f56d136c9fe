"""Builds the manual: sphinx-build -W docs build/docs"""

import re

import kcpca

project, release = "kcpca", kcpca.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
html_theme, html_show_copyright = "furo", False
myst_heading_anchors, myst_enable_extensions = 3, ["deflist"]
default_role = "literal"

autodoc_typehints, autodoc_member_order = "none", "bysource"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,LinearOperator,tuple",
}
numpydoc_show_class_members = False


def skip_scikit_learns_own(app, what, name, obj, skip, options):
    """Their docstrings link to its manual."""
    return True if name.endswith(("_request", "_routing", "set_output")) else None


def escape_shapes(app, what, name, obj, options, lines):
    """In a shape such as (n_components_,), the underscore would make a link."""
    lines[:] = [re.sub(r"_(?=[,)])", r"\\_", line) if "shape (" in line else line for line in lines]


def setup(app):
    app.connect("autodoc-skip-member", skip_scikit_learns_own)
    app.connect("autodoc-process-docstring", escape_shapes, priority=100)
