"""Video files."""

from collections.abc import Iterable

import numpy as np

from sigvox.core.errors import SigvoxError, require
from sigvox.core.files import PathLike, atomic

SUFFIXES = (".mp4", ".gif")


def save(frames: Iterable[np.ndarray], path: PathLike, rate_hz: float) -> None:
    """Stream RGB frames to H.264 or GIF."""
    ffmpeg = require("imageio_ffmpeg", extra="formats", purpose="video")
    with atomic(path) as scratch:
        gif, writer = scratch.suffix.lower() == ".gif", None
        scratch.touch()  # a folder that cannot be written is named here, and not in FFmpeg's words
        options = (
            {"codec": "gif", "pix_fmt_out": "gray", "quality": None}
            if gif
            else {"quality": 7, "output_params": ["-preset", "veryfast"]}
        )
        try:
            for frame in frames:
                height, width = frame.shape[0] // 2 * 2, frame.shape[1] // 2 * 2  # H.264 needs even sizes
                if writer is None:
                    target = str(scratch.absolute())
                    writer = ffmpeg.write_frames(target, (width, height), fps=rate_hz, macro_block_size=1, **options)
                    writer.send(None)
                writer.send(np.ascontiguousarray(frame[:height, :width]))
        finally:
            if writer is not None:
                writer.close()
        if not scratch.stat().st_size:
            raise SigvoxError(f"{path}: FFmpeg wrote no video: check the free space")
