"""Pure tensor functions. Boxes are float32 xyxy in pixels."""
