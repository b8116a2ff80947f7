"""From a trained network to detections: prediction and exports."""
