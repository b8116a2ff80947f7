"""Functional Keras networks."""
