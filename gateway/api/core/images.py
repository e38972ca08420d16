"""Reads a request's images from their URLs, within limits."""

import asyncio
import binascii
import dataclasses
import math
import string
from collections.abc import Callable
from functools import partial
from urllib.parse import unquote

import httpx2
from msgspec.structs import replace

from gateway.api.core.transport.offload import LIGHT_COST, offload, offload_slices
from gateway.chat.images import INVALID_IMAGE, bad_image, check_header
from gateway.chat.prompt.attachments import newest_attachments, with_notes
from gateway.chat.truncation.cuts import BLOCK_IMAGES
from gateway.errors import GatewayError
from gateway.fairness.executor import Slices
from gateway.neutral.requests import ChatRequest, Image

MAX_IMAGES = 16
MAX_IMAGE_BYTES = 20 * 2**20
MAX_TOTAL_BYTES = 48 * 2**20
FETCH_SECONDS = 10
MAX_REDIRECTS = 5
SLICE_CHARACTERS = 2**18
ESCAPES = ("%2B", "%2b", "%2F", "%2f", "%3D", "%3d", "%0A", "%0a", "%0D", "%0d")
NOT_BASE64 = bytes(range(256)).translate(None, f"{string.ascii_letters}{string.digits}+/".encode())


class ImageReader:
    """Reads the images of one request."""

    def __init__(
        self, hosts: list[str], owner: tuple[str, str], keep: Callable[[int], None]
    ) -> None:
        """`keep` is called with each download's size, which the body's size did not include."""
        self._hosts, self._owner, self._keep = hosts, owner, keep

    async def with_newest(self, request: ChatRequest) -> ChatRequest:
        """Read the images of the user's newest message. Refuse the request if one is faulty."""
        images = newest_attachments(request)
        if len(images) > MAX_IMAGES:
            cause = f"A request may have at most {MAX_IMAGES} images"
            raise bad_image(images[MAX_IMAGES].param, cause)
        read, total = {}, 0
        for image in images:
            if image.error:
                raise dataclasses.replace(image.error)
            data = await self._read(image)
            read[id(image)] = await self._checked(image, data)
            if (total := total + len(data)) > MAX_TOTAL_BYTES:
                raise bad_image(image.param, "The images are over the limit of 48 MB in all")
        return _with_replaced(request, read)

    async def with_older(
        self, request: ChatRequest, droppable: list[Image], *, sees: bool
    ) -> ChatRequest:
        """Read the other images from the newest back, as far as the limits allow.

        A note replaces one that cannot be shown. But a `droppable` one that is past the limits
        stays unread, and truncation drops its turn.
        """
        newest = newest_attachments(request)
        older = [image for image in request.images if not image.data]
        left_out = [image for image in older if image.error or not sees]
        older = [image for image in older if sees and not image.error]
        may_go = set(map(id, droppable))
        room, total = MAX_IMAGES - len(newest), sum(len(image.data) for image in newest)
        staying = sum(id(image) not in may_go for image in older)
        # Several go at once, since each that goes changes the prompt from there on.
        if excess := math.ceil(max(staying - room, 0) / BLOCK_IMAGES) * BLOCK_IMAGES:
            room = max(staying - excess, 0)
        read = {}
        for count, image in enumerate(reversed(older)):
            try:
                if count < room and total <= MAX_TOTAL_BYTES:
                    data = await self._read(image)
                    if (total := total + len(data)) <= MAX_TOTAL_BYTES:
                        read[id(image)] = await self._checked(image, data)
                        continue
            except GatewayError as error:
                if error.code != INVALID_IMAGE:
                    raise
                left_out.append(image)
                continue
            if id(image) in may_go:
                read[id(image)] = replace(image, url="")
            else:
                left_out.append(image)
        return with_notes(_with_replaced(request, read), left_out)

    async def _checked(self, image: Image, data: bytes) -> Image:
        if len(data) > MAX_IMAGE_BYTES:
            raise bad_image(image.param, "It is larger than the limit of 20 MB")
        read = replace(image, data=data, url="")
        # Never on the event loop: even a small file may have a header that is slow to read.
        await offload(self._owner, LIGHT_COST + len(data), partial(check_header, read))
        return read

    async def _read(self, image: Image) -> bytes:
        if image.url[:5].lower() == "data:":
            return await offload_slices(self._owner, len(image.url), _decode(image))
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                data = await _fetch(image, self._hosts)
        except TimeoutError:
            raise bad_image(image.param, f"It did not arrive in {FETCH_SECONDS} seconds") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            cause = f"It could not be fetched ({type(error).__name__})"
            raise bad_image(image.param, cause) from None
        self._keep(len(data))
        return data


def _with_replaced(request: ChatRequest, by_id: dict[int, Image]) -> ChatRequest:
    messages = [
        replace(message, images=[by_id.get(id(image), image) for image in message.images])
        for message in request.messages
    ]
    return replace(request, messages=messages)


def _decode(image: Image) -> Slices[bytes]:
    """Decode a base64 data URL in slices, stopping just past the size limit."""
    url, data, digits = image.url, bytearray(), b""
    start = url.find(",") + 1
    try:
        if url[max(0, start - 8) : start].lower() != ";base64,":
            raise ValueError("it should begin as data:image/png;base64,")
        while start < len(url):
            end = start + SLICE_CHARACTERS
            if (escape := url.find("%", end - 2, end)) >= 0:
                end = escape
            piece, padding, _ = _unescaped(url[start:end]).encode("ascii").partition(b"=")
            digits += piece.translate(None, NOT_BASE64)
            whole = len(digits) - len(digits) % 4
            data += binascii.a2b_base64(digits[:whole])
            digits, start = digits[whole:], end
            if len(data) > MAX_IMAGE_BYTES:
                return bytes(data)
            if padding:
                break
            yield
        data += binascii.a2b_base64(digits + b"==")  # some clients drop the padding
    except ValueError as error:
        raise bad_image(image.param, f"The data URL is not base64: {error}") from error
    return bytes(data)


def _unescaped(text: str) -> str:
    if "%" in text:
        for escape in ESCAPES:
            text = text.replace(escape, unquote(escape))  # unquote(text) is far slower
    return text


async def _fetch(image: Image, hosts: list[str]) -> bytes:
    """Download an image, stopping just past the size limit. Never decompress: it may be a bomb."""
    url = _allowed(httpx2.URL(image.url), hosts, image)
    headers = {"accept-encoding": "identity"}
    async with httpx2.AsyncClient(headers=headers, timeout=None) as client:
        for _ in range(1 + MAX_REDIRECTS):
            async with client.stream("GET", url) as response:
                if response.next_request:
                    url = _allowed(response.next_request.url, hosts, image)
                    continue
                if not response.is_success:
                    raise bad_image(image.param, f"Its host answered {response.status_code}")
                data = bytearray()
                async for chunk in response.aiter_raw():
                    data += chunk
                    if len(data) > MAX_IMAGE_BYTES:
                        break
                return bytes(data)
    raise bad_image(image.param, f"It is redirected more than {MAX_REDIRECTS} times")


def _allowed(url: httpx2.URL, hosts: list[str], image: Image) -> httpx2.URL:
    if url.scheme not in ("http", "https"):
        raise bad_image(image.param, "Its URL should begin with data:, http: or https:")
    if not {url.host, url.netloc.decode()} & set(hosts) or (url.port or 0) > 65535:
        cause = f"The host {url.host[:256]!r} is not in this server's image_hosts. Send a data: URL"
        raise bad_image(image.param, cause)
    return url
