"""Keras loss classes."""
