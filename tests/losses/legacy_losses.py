"""Runs in the TensorFlow 2.15 environment: INPUTS.npz OUTPUTS.npz. Gives one loss value a row."""

import sys

import keras_cv
import numpy as np
import tensorflow as tf
import tensorflow_addons as tfa


def main(inputs, outputs):
    given = {name: tf.constant(array) for name, array in np.load(inputs).items()}
    is_object, logits, boxes = given["is_object"], given["logits"], given["boxes"]
    ciou = keras_cv.losses.CIoULoss("xyxy", reduction="none")
    losses = {
        "ciou": ciou(boxes, given["predicted"]),
        "ciou_same_shape": ciou(boxes, given["same_shape"]),
        "iou": 1 - tfa.losses.giou_loss(boxes, given["predicted"], mode="iou"),
        "smooth_l1": keras_cv.losses.SmoothL1Loss(reduction="none")(boxes / 10, given["predicted"] / 10),
    }
    for alpha, gamma in given["focal_settings"].numpy().tolist():
        options = {"alpha": alpha, "gamma": gamma, "from_logits": True, "reduction": "none"}
        losses[f"keras-cv {alpha} {gamma}"] = keras_cv.losses.FocalLoss(**options)(is_object, logits)
        losses[f"addons {alpha} {gamma}"] = tfa.losses.SigmoidFocalCrossEntropy(**options)(is_object, logits)
    np.savez(outputs, **losses)


if __name__ == "__main__":
    main(*sys.argv[1:])
