"""Labelled photos: readers, checks and splits."""
