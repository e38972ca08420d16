"""The size at which a projector gets an image, so that the image keeps within its tokens. Pure."""

import math
from collections.abc import Callable

from gateway.chat.images import Size

LEAST_SIDE, MOST_SIDE = 32, 3072  # pixels. A thinner image can leave a projector with no patch
SHRINK = 0.9


def in_whole_tokens(size: Size, most_tokens: int, *, token_side: int) -> Size:
    """Size an image for Qwen-VL, which has a token for each square of `token_side` pixels."""
    width, height = size[0] / token_side, size[1] / token_side
    columns, rows = max(1, round(width)), max(1, round(height))
    if columns * rows > most_tokens:
        scale = math.sqrt(most_tokens / (width * height))
        columns, rows = (max(1, min(int(side * scale), most_tokens)) for side in (width, height))
    return columns * token_side, rows * token_side


def in_whole_tiles(size: Size, *, tile_side: int, longest_side: int) -> Size:
    """Size an image for Idefics3 and SmolVLM, which were trained on stretched, unpadded images."""
    width, height = (max(1, side * longest_side // max(size)) for side in size)
    return math.ceil(width / tile_side) * tile_side, math.ceil(height / tile_side) * tile_side


def by_trial(size: Size, most_tokens: int, *, count: Callable[[Size], int]) -> Size:
    """Return the largest size that fits, or else the largest of those with the fewest tokens."""
    scale = min(1, MOST_SIDE / max(size))
    counts: dict[Size, int] = {}
    while (LEAST_SIDE, LEAST_SIDE) not in counts:
        width, height = (max(LEAST_SIDE, round(side * scale)) for side in size)
        counts[width, height] = count((width, height))
        if counts[width, height] <= most_tokens:
            break
        scale *= SHRINK
    return min(counts, key=lambda tried: counts[tried])
