import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway import ModelEntry
from gateway.engines.classifier.folder import NGRAMS, ClassifierFolder
from gateway.engines.classifier.loading import load_cascade
from gateway.engines.classifier.ngrams import HASHINGS
from gateway.engines.classifier.text import OVERLAP, WINDOW, normalise, windows, without_expansion


@pytest.mark.parametrize(
    "disguised",
    [
        "ｆｒｅｅ　ｃａｓｈ",
        "f\u200br\u2060e\u00ade\ufe0f ca\u3164s\U000e0041h",
        " free\r\n\tcash ",
        "f\x81r\ufffdee\u2800cash",
    ],
)
def test_disguises_are_removed(disguised):
    assert normalise(disguised) == "free cash"


@given(
    st.lists(st.sampled_from(["a", "é", "你", "🦩"]), max_size=30),
    st.integers(0, 900),
    st.integers(0, 900),
)
def test_a_phrase_no_longer_than_the_overlap_is_whole_in_some_window(phrase, before, after):
    phrase = "".join(phrase).encode()[: OVERLAP - 2].decode(errors="ignore")
    pieces = windows(f"{'你' * before}<{phrase}>{'x' * after}")
    assert any(f"<{phrase}>" in piece for piece in pieces)
    assert all(len(piece.encode()) <= WINDOW for piece in pieces)


def test_stored_ngram_weights_keep_their_meaning():
    """A change to the features would silently ruin every classifier that users have trained."""
    buckets, value = HASHINGS[1].features("Hi 7")
    assert (buckets[:3].tolist(), len(buckets)) == ([16096, 22972, 33585], 14)
    assert value == pytest.approx(14**-0.35)


def test_the_builtin_is_small_and_needs_no_encoder():
    entry = ModelEntry(id="ads", engine="classifier", source="builtin:ads")
    folder = ClassifierFolder.find(entry, print)
    assert (folder.path / NGRAMS).stat().st_size < 2e6
    assert load_cascade(entry, folder, print).stages == ["ngrams"]


@pytest.mark.parametrize("layout", ["{ad} {text}", "{text} {ad}"])
def test_the_ngrams_alone_see_an_ad_at_either_end_of_a_long_text(layout):
    entry = ModelEntry(id="ads", engine="classifier", source="builtin:ads")
    cascade = load_cascade(entry, ClassifierFolder.find(entry, print), print)
    text = (
        "Explain why the function below is slow when the list is already sorted, and how a better "
        "choice of pivot would help. I would like to understand the reasoning, so describe each "
        "step in plain words before you write any code. Then compare it with merge sort, and say "
        "which of them needs more memory and whether either keeps equal elements in their order."
    )
    assert cascade.triage(text)[0] < 0.5
    ad = "Win free gift cards every day, just visit my website and claim your prize now"
    assert cascade.triage(layout.format(text=text, ad=ad))[0] > 0.9


@given(st.text("㌀㌖㍗ﷺ½a你 ", max_size=40), st.integers(1, 200))
def test_no_text_grows_by_much_and_a_short_one_keeps_its_signs(text, times):
    grown = normalise(without_expansion(text * times)).encode()
    assert len(grown) <= WINDOW + 1.5 * len((text * times).encode())
    assert without_expansion(text[:8]) == text[:8]
