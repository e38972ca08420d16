import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from gateway.unicode import normalised


@given(st.sampled_from(["NFC", "NFKC"]), st.text(max_size=30))
def test_real_text_is_normalised_as_usual(form, text):
    assert normalised(form, text) == unicodedata.normalize(form, text)


def test_an_endless_run_of_marks_is_sorted_in_pieces():
    marks = "\u0301\u0316" * 100
    assert sorted(normalised("NFC", marks)) == sorted(marks)
    assert normalised("NFC", marks) != unicodedata.normalize("NFC", marks)
