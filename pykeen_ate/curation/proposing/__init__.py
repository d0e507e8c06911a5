"""The commands that propose changes: ``suggest``, ``audit`` and ``place``."""
