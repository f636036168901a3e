"""Adaptive optimal design of single-cell experiments."""
