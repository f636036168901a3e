"""Solves Markov jump processes and spreads work over MPI ranks."""
