"""Text as glyph paths, which matplotlib renders several times faster than Text artists."""

from functools import cache
from typing import Any

from matplotlib.path import Path
from matplotlib.textpath import TextPath

MONOSPACE_FONT: Any = "DejaVu Sans Mono"
GLYPH_WIDTH = 0.6  # in em


@cache
def get_glyph(character: str) -> Any:
    return TextPath((0, 0), character, 1, MONOSPACE_FONT)


def make_text_paths(text: str, origin: Any, font_size: float) -> list[Path]:
    """Return the glyph paths of one line that starts at `origin` (x, y). The y axis points down."""
    paths = []
    for index, character in enumerate(text):
        if character != " ":
            glyph = get_glyph(character)
            vertices = glyph.vertices + (index * GLYPH_WIDTH, 0)
            paths.append(Path(origin + vertices * (font_size, -font_size), glyph.codes))
    return paths
