"""Runs in the TensorFlow 2.15 environment: INPUTS.npz OUTPUTS.npz SAVED_MODEL."""

import sys

import numpy as np
import tensorflow as tf


def serve(model, photo):
    """Every output of both signatures for a uint8 [H,W,3] photo, by `signature/output`."""
    inputs = {"serving_default": tf.constant(photo[None]), "encoded": tf.io.encode_png(photo)[None]}
    return {
        f"{signature}/{name}": value.numpy()[0]
        for signature, images in inputs.items()
        for name, value in model.signatures[signature](images=images).items()
    }


if __name__ == "__main__":
    assert tf.__version__.startswith("2.15.")
    np.savez(sys.argv[2], **serve(tf.saved_model.load(sys.argv[3]), np.load(sys.argv[1])["photo"]))
