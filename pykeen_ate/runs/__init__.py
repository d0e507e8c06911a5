"""The stored form of a trained model and its graph, and the migrations of older forms."""

import pykeen.datasets  # noqa: F401  # loads our entry point before any of PyKEEN's other packages is half built

import pykeen_ate.runs.old_states  # noqa: F401
