"""Sphinx's settings."""

project = "pykeen_ate"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.mathjax"]
exclude_patterns = ["_build", "tables"]
myst_heading_anchors = 3
autodoc_class_signature = "separated"
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
html_theme_options = {"page_width": "1200px"}
