"""JPEG and PNG files to upright pixels inside a graph. TensorFlow's own decoders ignore EXIF orientation."""

import numpy as np
import tensorflow as tf

from tfdefect.limits import MIN_COLOUR_LEVELS, MIN_GREY_LEVELS, OUTLIER_PERCENT

ORIENTATION_TAG = 0x0112


def decode_upright(file: tf.Tensor) -> tf.Tensor:
    """Decode an image and apply its EXIF orientation.

    Args:
        file: A scalar string, the bytes of a JPEG or PNG. A file that is cut short, of another kind, or of 16 bits
            with too narrow a band of values, is an error.

    Returns:
        uint8 [H,W,3] RGB.
    """
    pixels = tf.io.decode_jpeg(file, channels=3, dct_method="INTEGER_ACCURATE")  # this kernel reads PNG too
    is_png = _bytes(file, 1, 3) == b"PNG"
    has_contrast = tf.cond(is_png & (_uint(file, 24, 1) == 16), lambda: _has_contrast(pixels), lambda: True)
    with tf.control_dependencies([tf.Assert(has_contrast, ["A 16-bit PNG would look flat; scale it to 8 bits."])]):
        pixels = tf.identity(pixels)
    orientation = _orientation(tf.cond(is_png, lambda: _png_exif(file), lambda: _jpeg_exif(file)))

    def reorient() -> tf.Tensor:
        transposed = tf.cond(orientation >= 5, lambda: tf.transpose(pixels, [1, 0, 2]), lambda: pixels)
        mirrored = [tf.reduce_any(orientation == codes) for codes in ([3, 4, 7, 8], [2, 3, 6, 7])]
        return tf.reverse(transposed, tf.where(mirrored)[:, 0])

    return tf.ensure_shape(tf.cond((orientation >= 2) & (orientation <= 8), reorient, lambda: pixels), [None, None, 3])


def _has_contrast(pixels: tf.Tensor) -> tf.Tensor:
    """Whether the top 8 bits of a 16-bit file span enough levels, as `media.photos` requires."""
    counts = tf.math.bincount(tf.cast(tf.reshape(pixels, [-1]), tf.int32), minlength=256)[1:-1]
    shares = tf.cumsum(counts) / tf.maximum(tf.reduce_sum(counts), 1)
    span = tf.math.count_nonzero(
        (shares > OUTLIER_PERCENT / 100) & (shares < 1 - OUTLIER_PERCENT / 100), dtype=tf.int32
    )
    return span >= tf.where(tf.reduce_all(pixels == pixels[..., :1]), MIN_GREY_LEVELS, MIN_COLOUR_LEVELS)


def _bytes(data: tf.Tensor, start: tf.Tensor | int, length: tf.Tensor | int) -> tf.Tensor:
    """Bytes of a string; those past its end are left out."""
    return tf.strings.substr(data, tf.clip_by_value(start, 0, tf.strings.length(data)), tf.maximum(length, 0))


def _uint(data: tf.Tensor, start: tf.Tensor | int, length: int, little_endian: tf.Tensor | bool = False) -> tf.Tensor:
    """An unsigned integer of `length` bytes, capped so that sums of offsets stay within int32."""
    digits = tf.cast(tf.io.decode_raw(_bytes(data, start, length), tf.uint8, fixed_length=length), tf.int64)
    # Reversed in NumPy: on a GPU, a reversing slice in the graph makes TensorFlow's layout optimiser give up.
    places = 256 ** np.arange(length, dtype=np.int64)
    return tf.cast(tf.minimum(tf.reduce_sum(digits * tf.where(little_endian, places, places[::-1])), 2**29), tf.int32)


def _jpeg_exif(file: tf.Tensor) -> tf.Tensor:
    def is_exif(pos: tf.Tensor) -> tf.Tensor:
        return (_bytes(file, pos, 2) == b"\xff\xe1") & (_bytes(file, pos + 4, 6) == b"Exif\0\0")

    def in_header(pos: tf.Tensor) -> tf.Tensor:
        return (_bytes(file, pos, 1) == b"\xff") & (_bytes(file, pos + 1, 1) != b"\xda") & ~is_exif(pos)

    def skip(pos: tf.Tensor) -> list[tf.Tensor]:
        is_fill_byte = _bytes(file, pos + 1, 1) == b"\xff"
        return [pos + tf.where(is_fill_byte, 1, 2 + _uint(file, pos + 2, 2))]

    (pos,) = tf.while_loop(in_header, skip, [tf.constant(2)])
    return tf.where(is_exif(pos), _bytes(file, pos + 10, _uint(file, pos + 2, 2) - 8), b"")


def _png_exif(file: tf.Tensor) -> tf.Tensor:
    def in_header(pos: tf.Tensor) -> tf.Tensor:
        return tf.reduce_all(_bytes(file, pos + 4, 4) != [b"eXIf", b"IDAT", b""])

    (pos,) = tf.while_loop(in_header, lambda pos: [pos + 12 + _uint(file, pos, 4)], [tf.constant(8)])
    return tf.where(_bytes(file, pos + 4, 4) == b"eXIf", _bytes(file, pos + 8, _uint(file, pos, 4)), b"")


def _orientation(exif: tf.Tensor) -> tf.Tensor:
    """The orientation in a TIFF block's first directory, or 0."""
    little = _bytes(exif, 0, 2) == b"II"
    directory = _uint(exif, 4, 4, little)
    end = tf.minimum(directory + 2 + 12 * _uint(exif, directory, 2, little), tf.strings.length(exif))
    (pos,) = tf.while_loop(
        lambda pos: (pos < end) & (_uint(exif, pos, 2, little) != ORIENTATION_TAG),
        lambda pos: [pos + 12],
        [directory + 2],
    )
    is_long = _uint(exif, pos + 2, 2, little) == 4  # the standard says two bytes; some writers use four
    return tf.where(pos < end, tf.where(is_long, _uint(exif, pos + 8, 4, little), _uint(exif, pos + 8, 2, little)), 0)
