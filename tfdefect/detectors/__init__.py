"""One object per detector, binding its network, anchors, assigner, losses and decoding."""
