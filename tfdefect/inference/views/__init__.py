"""Which views of a photo the network sees, and how their detections become one answer.

The code is written once, against a `Backend`: NumPy on the host, and `tf.experimental.numpy` in the SavedModel.
A window is the xyxy part of the photo that one view shows.
"""
