import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.chat.images import decode
from gateway.neutral.requests import Image
from tests.support.images import image_file


def decoded(picture, kind="PNG", max_tokens=1024, **options):
    return decode(Image(0, image_file(picture, kind, **options)), 32, max_tokens)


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


def test_damaged_exif_leaves_the_picture_as_it_is():
    assert decoded(PIL.Image.new("RGB", (128, 64)), exif=b"Exif\0\0garbage!").size == (128, 64)
