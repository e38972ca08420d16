"""Image files to upright RGB pixels, within limits."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import PIL.Image
import PIL.ImageOps

from gateway.errors import GatewayError, invalid
from gateway.neutral.requests import Image

FORMATS = ["PNG", "JPEG", "WEBP", "GIF"]
MAX_PIXELS = 50_000_000
LOW_DETAIL_TOKENS = 64

warnings.simplefilter("ignore", PIL.Image.DecompressionBombWarning)  # MAX_PIXELS is lower


def check_header(image: Image) -> None:
    with _opened(image):
        pass


def scaled_size(image: Image, token_side: int, max_tokens: int) -> tuple[int, int]:
    """What `decode` will give, from the header alone. Its EXIF may still swap the two."""
    with _opened(image) as file:
        columns, rows = _grid(image, file, token_side, max_tokens)
    return columns * token_side, rows * token_side


def decode(image: Image, token_side: int, max_tokens: int) -> PIL.Image.Image:
    """Scaled to a whole number of tokens, each `token_side` pixels square."""
    with _opened(image) as file:
        columns, rows = _grid(image, file, token_side, max_tokens)
        file.draft(None, (columns * token_side, rows * token_side))  # a JPEG decodes at that size
        file.load()
        picture: PIL.Image.Image = file
        with suppress(Exception):  # as in a browser, damaged EXIF leaves the pixels as they are
            picture = PIL.ImageOps.exif_transpose(file)
        if picture.size != file.size:
            columns, rows = rows, columns
        if picture.mode.startswith("I"):  # 16-bit grey, which convert() would clip
            clear = picture.info.pop("transparency", None)
            greys = [255 if value == clear else value >> 8 for value in range(2**16)]
            picture = picture.convert("I").point(greys, "L")
        size = (columns * token_side, rows * token_side)
        picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
        picture = picture.resize(size, PIL.Image.Resampling.BICUBIC).convert("RGBA")
    return PIL.Image.alpha_composite(PIL.Image.new("RGBA", size, "white"), picture).convert("RGB")


def _grid(image: Image, file: PIL.Image.Image, token_side: int, max_tokens: int) -> tuple[int, int]:
    if image.low_detail:
        max_tokens = min(LOW_DETAIL_TOKENS, max_tokens // 2)
    width, height = file.width / token_side, file.height / token_side
    columns, rows = max(1, round(width)), max(1, round(height))
    if columns * rows > max_tokens:
        scale = math.sqrt(max_tokens / (width * height))
        columns, rows = (max(1, min(int(side * scale), max_tokens)) for side in (width, height))
    return columns, rows


@contextmanager
def _opened(image: Image) -> Iterator[PIL.Image.Image]:
    try:
        with PIL.Image.open(io.BytesIO(image.data), formats=FORMATS) as file:
            if file.width * file.height > MAX_PIXELS:
                raise PIL.Image.DecompressionBombError
            yield file
    except PIL.Image.DecompressionBombError:
        raise bad_image(image.param, "It is larger than the limit of 50 megapixels") from None
    except PIL.UnidentifiedImageError:
        raise bad_image(image.param, "It is not a PNG, JPEG, WebP or GIF image") from None
    except Exception as error:  # decoders of damaged files raise all kinds
        raise bad_image(image.param, f"The image is damaged: {error}") from error


def bad_image(param: str, cause: str) -> GatewayError:
    return invalid(param, cause, "invalid_image")
