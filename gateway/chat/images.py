"""Image files to upright RGB pixels, within limits."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import PIL.ExifTags
import PIL.Image
import PIL.ImageOps

from gateway.errors import GatewayError, invalid
from gateway.neutral.requests import Image

FORMATS = ["PNG", "JPEG", "WEBP", "GIF"]
MAX_PIXELS = 50_000_000
SIDEWAYS = (5, 6, 7, 8)  # EXIF's orientations that swap the sides

Size = tuple[int, int]
"""A width and a height, in pixels."""

warnings.simplefilter("ignore", PIL.Image.DecompressionBombWarning)  # MAX_PIXELS is lower


def check_header(image: Image) -> None:
    with _opened(image):
        pass


def upright_size(image: Image) -> Size:
    """From the header alone."""
    with _opened(image) as file:
        return (file.height, file.width) if _is_sideways(file) else file.size


def decode(image: Image, size: Size, *, lanczos: bool = False) -> PIL.Image.Image:
    """Turned upright, and scaled to this size with the filter that the model was trained on."""
    resampling = PIL.Image.Resampling.LANCZOS if lanczos else PIL.Image.Resampling.BICUBIC
    with _opened(image) as file:
        width, height = size
        file.draft(None, (height, width) if _is_sideways(file) else size)  # a JPEG decodes at that
        file.load()
        picture: PIL.Image.Image = file
        with suppress(Exception):  # as in a browser, damaged EXIF leaves the pixels as they are
            picture = PIL.ImageOps.exif_transpose(file)
        if picture.mode.startswith("I"):  # 16-bit grey, which convert() would clip
            clear = picture.info.pop("transparency", None)
            greys = [255 if value == clear else value >> 8 for value in range(2**16)]
            picture = picture.convert("I").point(greys, "L")
        picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
        picture = picture.resize(size, resampling).convert("RGBA")
    return PIL.Image.alpha_composite(PIL.Image.new("RGBA", size, "white"), picture).convert("RGB")


def _is_sideways(file: PIL.Image.Image) -> bool:
    with suppress(Exception):  # damaged EXIF
        # A PNG's own method would decode all its pixels, to look for EXIF behind them.
        return PIL.Image.Image.getexif(file).get(PIL.ExifTags.Base.Orientation) in SIDEWAYS
    return False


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
