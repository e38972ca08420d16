"""Image files to upright RGB pixels, within limits."""

import io
import re
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress

import PIL.ExifTags
import PIL.Image
import PIL.ImageFile
import PIL.ImageOps

from gateway.errors import GatewayError, invalid
from gateway.fairness.executor import check_cancelled
from gateway.neutral.requests import Image

FORMATS = ["PNG", "JPEG", "WEBP", "GIF"]
INVALID_IMAGE = "invalid_image"
MAX_PIXELS, MAX_SIDE = 50_000_000, 65_535
MAX_SCANS = 64  # of a JPEG. Each is a pass over all its pixels, and encoders write about ten
HEADER_SECONDS, DECODE_SECONDS = 1, 10  # of CPU time
READ_BYTES = 4096  # between two looks at the clock
# A JPEG's markers that begin a segment, or end the image. A decoder skips over any other.
_JPEG_MARKER = re.compile(rb"\xff([\xc0-\xcf\xd9-\xfe])")
_START_OF_SCAN, _END_OF_IMAGE = b"\xda", b"\xd9"
SIDEWAYS = (5, 6, 7, 8)  # EXIF's orientations that swap the sides

Size = tuple[int, int]
"""A width and a height, in pixels."""

warnings.simplefilter("ignore", PIL.Image.DecompressionBombWarning)  # MAX_PIXELS is lower


class _WatchedFile(io.BytesIO):
    """A file that checks for timeout and cancellation at each read, which stops any decoder."""

    def __init__(self, image: Image, seconds: float) -> None:
        super().__init__(image.data)
        self._param, self._seconds, self._began = image.param, seconds, time.thread_time()

    def read(self, size: int | None = -1) -> bytes:
        self.check()
        return super().read(size)

    def check(self) -> None:
        check_cancelled()
        if time.thread_time() - self._began > self._seconds:
            raise bad_image(self._param, f"It takes over the limit of {self._seconds} s to read")


def check_header(image: Image) -> None:
    with _opened(image, HEADER_SECONDS) as file:
        _is_sideways(file)
    if image.data.startswith(b"\xff\xd8"):
        _check_scans(image)


def upright_size(image: Image) -> Size:
    """Return the image's size after EXIF rotation, reading only its header."""
    with _opened(image, DECODE_SECONDS) as file:
        return (file.height, file.width) if _is_sideways(file) else file.size


def decode(image: Image, size: Size, *, lanczos: bool = False) -> PIL.Image.Image:
    """Decode the image upright at `size`, with the resampling that the model was trained on."""
    resampling = PIL.Image.Resampling.LANCZOS if lanczos else PIL.Image.Resampling.BICUBIC
    with _opened(image, DECODE_SECONDS) as file:
        file.decodermaxblock = READ_BYTES
        width, height = size
        file.draft(None, (height, width) if _is_sideways(file) else size)  # JPEG can downscale
        file.load()
        check_cancelled()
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


def _check_scans(image: Image) -> None:
    """Refuse a JPEG with too many scans. Thousands of tiny ones could fit between two reads."""
    data, place, scans, watch = image.data, 2, 0, _WatchedFile(image, HEADER_SECONDS)
    while marker := _JPEG_MARKER.search(data, place):
        watch.check()
        place = marker.end()
        if marker[1] == _END_OF_IMAGE:
            if scans:  # before any scan, this marker ends only a stream of tables
                return
            continue
        scans += marker[1] == _START_OF_SCAN
        if scans > MAX_SCANS:
            raise bad_image(image.param, f"It has more than the limit of {MAX_SCANS} scans")
        place += int.from_bytes(data[place : place + 2])


@contextmanager
def _opened(image: Image, seconds: float) -> Iterator[PIL.ImageFile.ImageFile]:
    try:
        with PIL.Image.open(_WatchedFile(image, seconds), formats=FORMATS) as file:
            if file.width * file.height > MAX_PIXELS:
                raise PIL.Image.DecompressionBombError
            if max(file.size) > MAX_SIDE:
                raise bad_image(image.param, f"A side is over the limit of {MAX_SIDE:,} pixels")
            yield file
    except (GatewayError, CancelledError):
        raise
    except PIL.Image.DecompressionBombError:
        raise bad_image(image.param, "It is larger than the limit of 50 megapixels") from None
    except PIL.UnidentifiedImageError:
        raise bad_image(image.param, "It is not a PNG, JPEG, WebP or GIF image") from None
    except Exception as error:  # decoders of damaged files raise all kinds
        raise bad_image(image.param, f"The image is damaged: {error}") from error


def bad_image(param: str, cause: str) -> GatewayError:
    return invalid(param, cause, INVALID_IMAGE)
