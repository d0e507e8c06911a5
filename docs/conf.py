"""Sphinx's settings."""

import click

from pykeen_ate.cli import main

project = "pykeen_ate"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.mathjax", "sphinx_click"]
exclude_patterns = ["_build", "tables"]
myst_heading_anchors = 3
autodoc_class_signature = "separated"
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
html_theme_options = {"page_width": "1200px"}
smartquotes = False  # which would turn the two dashes of an option into one

# sphinx-click does not see that the command line shows every default.
for command in main.commands.values():
    for option in command.params:
        if isinstance(option, click.Option) and not option.is_flag and isinstance(option.default, str | int | float):
            option.show_default = option.show_default or True
