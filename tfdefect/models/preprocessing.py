"""The input that every network shares."""

import keras
import numpy as np
from keras import KerasTensor, layers

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
IMAGENET_STD = np.array([0.229, 0.224, 0.225])


def image_input(size: tuple[int, int]) -> tuple[KerasTensor, KerasTensor]:
    """A float [B,H,W,3] RGB input from 0 to 255, and the same normalised as ImageNet backbones expect."""
    images = keras.Input((*size, 3), name="images")
    scale, offset = 1 / (255 * IMAGENET_STD), -IMAGENET_MEAN / IMAGENET_STD
    return images, layers.Rescaling(scale.tolist(), offset.tolist(), dtype="float32", name="normalise")(images)
