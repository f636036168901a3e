"""Adaptive optimal design of single-cell experiments."""

__version__ = "0.1.0"
