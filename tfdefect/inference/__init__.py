"""From pixels to detections: loading a model, its runtime, tiling and NMS."""
