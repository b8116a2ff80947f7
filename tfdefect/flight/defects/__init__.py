"""From the boxes in a flight's photos and frames to its physical defects, each listed once."""
