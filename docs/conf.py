"""Sphinx settings. Build with `sphinx-build -W docs docs/_build`."""

from sklearn_gdlogreg import __version__

project = "sklearn_gdlogreg"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
exclude_patterns = ["_build"]
html_theme = "furo"
default_role = "code"
myst_heading_anchors = 3
autodoc_typehints = "none"
numpydoc_show_class_members = False
