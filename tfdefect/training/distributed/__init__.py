"""Choosing devices, and training on several of them or on several machines."""
