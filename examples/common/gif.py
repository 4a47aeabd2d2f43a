"""Encode PNG frames as an animated GIF."""

import io
from collections.abc import Sequence

from PIL import Image  # a dependency of matplotlib

LAST_FRAME_DURATION_MS = 2500


def to_gif(pngs: Sequence[bytes], frame_duration_ms: int = 250) -> bytes:
    """Return a looping GIF of `pngs`. The last frame lasts LAST_FRAME_DURATION_MS."""
    images = [Image.open(io.BytesIO(png)).convert("RGB") for png in pngs]
    # A palette shared by all frames reduces the file size and prevents flicker.
    samples = [images[0], images[len(images) // 2], images[-1]]
    width, height = images[0].size
    montage = Image.new("RGB", (width, height * len(samples)))
    for index, image in enumerate(samples):
        montage.paste(image, (0, index * height))
    palette = montage.quantize(255, Image.Quantize.MAXCOVERAGE)
    frames = [image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images]
    durations = [frame_duration_ms] * (len(frames) - 1) + [LAST_FRAME_DURATION_MS]
    gif = io.BytesIO()
    frames[0].save(gif, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return gif.getvalue()
