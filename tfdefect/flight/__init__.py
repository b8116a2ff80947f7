"""Inspecting a whole flight: from folders of photos and videos to findings."""
