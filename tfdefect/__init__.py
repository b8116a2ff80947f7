"""Detectors that find small defects in photos of power lines."""
