"""Sphinx's settings for the manual site, which `make docs` builds. It loads nothing from another host."""

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

from icebed import __version__

project, author, release = "icebed", "The icebed contributors", __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
default_role = "code"
smartquotes = False
autodoc_typehints = "none"
html_theme = "furo"
html_title = f"icebed {release}"
html_show_copyright = html_copy_source = False
html_show_search_summary = False  # It would fetch pages, which fails from the file system.
html_math_renderer = "mathml"
html_static_path, html_css_files = ["static"], ["manual.css"]
pygments_style, pygments_dark_style = "a11y-high-contrast-light", "a11y-high-contrast-dark"


def write_mathml(translator: HTML5Translator, node: nodes.Element) -> None:
    """Browsers typeset MathML themselves, so equations need no script."""
    translator.body.append(convert(node.astext(), display="inline" if isinstance(node, nodes.math) else "block"))
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
