import base64
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from gateway.api.core import images
from gateway.errors import GatewayError
from gateway.fairness.executor import run_to_end
from gateway.neutral.requests import Image

HEADER = "data:image/png;base64,"
SLICES = st.integers(3, 20)


def decode(text, slice_characters):
    """The bytes, or the error's code."""
    with patch.object(images, "SLICE_CHARACTERS", slice_characters):
        try:
            return run_to_end(images._decode(Image(0, url=HEADER + text)))
        except GatewayError as error:
            return error.code


@given(st.binary(max_size=60), SLICES, st.randoms(use_true_random=True))
def test_any_spelling_gives_the_bytes_wherever_the_slices_end(data, slice_characters, random):
    text = base64.b64encode(data).decode()
    text = random.choice([text, text.rstrip("=")])
    text = "".join(each + random.choice(["", "", "\n", "\r\n"]) for each in text)
    spelled = (
        each if each.isalnum() else random.choice([each, f"%{ord(each):02x}", f"%{ord(each):02X}"])
        for each in text
    )
    assert decode("".join(spelled), slice_characters) == data


@given(st.text("AQ%2B3D=+ ,", max_size=40), SLICES)
def test_slices_change_nothing_in_a_text_that_is_not_base64(text, slice_characters):
    assert decode(text, slice_characters) == decode(text, 100)


def test_text_that_is_not_ascii_is_refused():
    assert decode("AAAAé", 4) == "invalid_image"


def test_it_stops_at_the_slice_that_passes_the_limit(monkeypatch):
    monkeypatch.setattr(images, "MAX_IMAGE_BYTES", 10)
    assert decode("A" * 400, 8) == bytes(12)
