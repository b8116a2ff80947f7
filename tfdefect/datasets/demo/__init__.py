"""Seeded synthetic power-line scenes, for trying the whole product without a data set."""

from tfdefect.datasets.demo.flight import write_demo_flight
from tfdefect.datasets.demo.scene import CLASS_NAMES, draw_scene, write_demo_scenes

__all__ = ["CLASS_NAMES", "draw_scene", "write_demo_flight", "write_demo_scenes"]
