"""Small videos, whole and as editors and recorders leave them."""

from fractions import Fraction

import av
import cv2
import numpy as np

from tests.support.label_files import picture
from tests.support.painted import paint

TICK = Fraction(1, 25)


def film(path, frames=12, codec="HFYU", rate=4):
    """Lossless by default, and written by OpenCV. In frame `n` the defect is at x = n."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), rate, (96, 64))
    for number in range(frames):
        writer.write(paint((96, 64), (1, number, 40, number + 8, 48, 0.8))[..., ::-1].copy())
    writer.release()
    return path


def pan(path, ticks=range(40), codec="libx264", sound=0, streams=1, rotation=0, **options):
    """A frame at each of `ticks`, in 25ths of a second, and `sound` seconds of silence. `options` are the muxer's."""
    scene, rng = picture(0, (400, 64)), np.random.default_rng(0)
    with av.open(str(path), "w", options=options) as container:
        # With its assembly, x264 gives other bytes from one call to the next on some processors.
        settings = {"x264-params": "asm=0"} if codec == "libx264" else {"qmax": "2"}
        videos = [container.add_stream(codec, 25, options=dict(settings)) for _ in range(streams)]
        for video in videos:
            video.cctx.width, video.cctx.height, video.cctx.gop_size = 96, 64, 10
            video.cctx.thread_count = 1  # the same file on every machine
            if rotation:
                video.set_display_rotation(rotation)
        audio = container.add_stream("mp2", 48_000, layout="mono") if sound else None
        for number, tick in enumerate(ticks):
            for video in videos:
                pixels = scene[:, 3 * number :][:, :96] + rng.integers(0, 24, (64, 96, 1), np.uint8)
                frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
                frame.pts, frame.time_base = tick, TICK
                container.mux(video.encode(frame))
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 48_000 * sound), np.int16), layout="mono")
            silence.sample_rate, silence.pts = 48_000, 0
            container.mux(audio.encode(silence))
        for stream in container.streams:
            container.mux(stream.encode())
    return path
