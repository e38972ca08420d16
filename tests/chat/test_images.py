import threading
import zlib

import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway import GatewayError
from gateway.chat import images
from gateway.chat.images import check_header, decode, upright_size
from gateway.engines.llamacpp.vision.image_size import by_trial, in_whole_tokens
from gateway.fairness.executor import FairExecutor
from gateway.neutral.requests import Image
from tests.support.images import image_file


def decoded(picture, kind="PNG", max_tokens=1024, **options):
    image = Image(0, image_file(picture, kind, **options))
    return decode(image, in_whole_tokens(upright_size(image), max_tokens, token_side=32))


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP"])
def test_a_photo_is_turned_upright(kind):
    picture = PIL.Image.new("RGB", (128, 64), "black")
    picture.paste("white", (0, 0, 64, 64))
    (exif := PIL.Image.Exif())[0x0112] = 6  # its left side is the top
    upright = decoded(picture, kind, exif=exif).convert("L")
    assert upright.size == (64, 128)
    assert upright.getpixel((60, 10)) > 240 > 15 > upright.getpixel((4, 120))


@pytest.mark.parametrize(("mode", "kind"), [("RGBA", "PNG"), ("LA", "PNG"), ("RGBA", "GIF")])
def test_transparency_is_white(mode, kind):
    assert decoded(PIL.Image.new(mode, (32, 32)), kind).getpixel((5, 5)) == (255, 255, 255)


def test_sixteen_bit_grey_is_not_clipped():
    assert decoded(PIL.Image.new("I;16", (32, 32), 0x8000)).getpixel((5, 5)) == (128, 128, 128)


@pytest.mark.parametrize(("grey", "seen"), [(0x1234, 255), (0x1235, 0x12)])
def test_sixteen_bit_grey_has_exactly_one_transparent_value(grey, seen):
    picture = decoded(PIL.Image.new("I;16", (32, 32), grey), transparency=0x1234)
    assert picture.getpixel((5, 5)) == (seen, seen, seen)


@given(st.integers(1, 4000), st.integers(1, 300), st.integers(16, 100))
def test_any_shape_fits_its_tokens(width, height, max_tokens):
    picture = decoded(PIL.Image.new("1", (width, height)), max_tokens=max_tokens)
    assert picture.width % 32 == picture.height % 32 == 0
    assert 1 <= picture.width * picture.height / 32**2 <= max_tokens


@given(st.integers(1, 9000), st.integers(1, 9000), st.integers(8, 2000), st.sampled_from([1, 70]))
def test_a_trial_finds_a_size_that_fits_or_else_the_cheapest(width, height, max_tokens, least):
    def count(size):
        return max(least, (size[0] // 32) * (size[1] // 32))

    assert count(by_trial((width, height), max_tokens, count=count)) <= max(least, max_tokens)


def test_a_projector_of_one_size_gets_all_the_pixels():
    assert by_trial((900, 700), 64, count=lambda _: 256) == (900, 700)


def test_damaged_exif_leaves_the_picture_as_it_is():
    assert decoded(PIL.Image.new("RGB", (128, 64)), exif=b"Exif\0\0garbage!").size == (128, 64)


@pytest.mark.parametrize("hidden_by", [b"", b"\xff\x02\xff\xff"])
def test_a_jpeg_of_too_many_scans_is_refused_unread(hidden_by):
    data = image_file(kind="JPEG", progressive=True)
    last_scan = data[data.rindex(b"\xff\xda") : -2]
    check_header(Image(0, data + last_scan * 100))  # a phone may append a video
    for start in (b"", b"\xff\xd8\xff\xd9"):
        with pytest.raises(GatewayError, match="64 scans"):
            check_header(Image(0, start + data[:-2] + hidden_by + last_scan * 100 + data[-2:]))


def with_empty_chunks(count):
    data, chunk = image_file(), bytes(4) + b"abCd" + zlib.crc32(b"abCd").to_bytes(4)
    return Image(0, data[:-12] + chunk * count + data[-12:])


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "GIF"])
def test_a_decode_ends_at_its_limit_in_every_format(monkeypatch, kind):
    monkeypatch.setattr(images, "DECODE_SECONDS", -1)
    with pytest.raises(GatewayError, match="takes over the limit"):
        decode(Image(0, image_file(kind=kind)), (32, 32))


def test_a_decode_stops_once_its_job_is_cancelled():
    def work():
        submitted.wait()
        job.cancel()
        finished.append(decode(with_empty_chunks(10), (32, 32)))

    threads, submitted, finished = FairExecutor("test", 1), threading.Event(), []
    job = threads.submit(("key",), work)
    submitted.set()
    assert threads.submit(("key",), lambda: decode(with_empty_chunks(10), (32, 32))).result()
    assert not finished
    threads.close()
