"""Numerical solvers that the models are built on."""
