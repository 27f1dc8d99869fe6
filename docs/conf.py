"""Sphinx settings for scripts/docs. The source directory is the repository's root."""

import sys
from pathlib import Path

from gsa_widgets import __version__

sys.path.insert(0, str(Path(__file__).parent))

project = "gsa-widgets"
release = __version__
root_doc = "README"
include_patterns = ["README.md", "docs/*.md"]
# Sphinx would otherwise walk through the environments.
exclude_patterns = [".*", "node_modules", "site"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "reference"]

myst_heading_anchors = 4
default_role = "py:obj"
# Annotations name internal aliases; the docstrings say what each parameter accepts.
autodoc_typehints = "none"
autodoc_preserve_defaults = True
napoleon_google_docstring = False
napoleon_use_rtype = False
add_module_names = False

html_theme = "furo"
html_show_copyright = False
