"""Sphinx settings. The build contacts no host unless INTERSPHINX=1 is set."""

import os
import re
import warnings

from docutils.utils import get_source_line

from sklearn_curl import __version__

project = "sklearn_curl"
release = __version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.intersphinx",
    "sphinx.ext.mathjax",
    "sphinx-mathjax-offline",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates", "sg_execution_times.rst"]
templates_path = ["_templates"]
default_role = "literal"
smartquotes = False  # quotes in docstrings are mostly Python strings
toc_object_entries_show_parents = "hide"

autodoc_typehints = "none"
numpydoc_show_class_members = False

intersphinx_mapping = {}
if os.environ.get("INTERSPHINX") == "1":
    intersphinx_timeout = 10
    intersphinx_mapping = {
        "python": ("https://docs.python.org/3", None),
        "numpy": ("https://numpy.org/doc/stable", None),
        "sklearn": ("https://scikit-learn.org/stable", None),
        "skorch": ("https://skorch.readthedocs.io/en/stable", None),
        "torch": ("https://docs.pytorch.org/docs/stable", None),
    }

warnings.filterwarnings("error", module="__main__")  # a warning in an example fails the build
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "ignore_pattern": r"demo\.py",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
    "capture_repr": (),
    "image_srcset": ["2x"],
    "abort_on_example_error": True,
}

html_theme = "pydata_sphinx_theme"
html_title = project
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = False
html_show_sourcelink = False
html_sidebars = {"benchmarks": [], "contributing": [], "paper": []}
html_theme_options = {"show_toc_level": 2, "header_links_before_dropdown": 6}


def as_plain_text(app, env, node, text):
    """Docstrings inherited from scikit-learn refer to its manual, which may be out of reach."""
    source, _ = get_source_line(node)
    return text if "docstring of sklearn." in (source or "") else None


def escape_shapes(app, what, name, obj, options, lines):
    """In ``of shape (n_features_in_,)``, the last underscore would make a link."""
    lines[:] = [re.sub(r"(\bn_\w+)_(?=[,)])", r"\1\\_", line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", escape_shapes)
    app.connect("missing-reference", as_plain_text, priority=900)
