import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.engines.classifier.disguises import undisguise
from gateway.engines.classifier.ngrams import HASHINGS


@pytest.mark.parametrize(
    ("disguised", "plain"),
    [
        ("Frее саsh nоw, сору а link", "Free cash now, copy a link"),
        ("Іnstant prοfit", "Instant profit"),
        ("Зapaбoтoк oт 500 pyблeй, a вы?", "Заработок от 500 рублей, а вы?"),
        ("f r e e  c a s h  t o  y o u", "free cash to you"),
        ("f.r.e.e c-a-s-h", "free cash"),
        ("W.i.n.! $.5.0 n.o.w", "Win! $50 now"),
        ("日 赚 5 0 0 ， 私 聊 ！", "日赚500,私聊!"),
        ("加 微 信.领·红包", "加微信领红包"),
        ("ᴍᴀᴋᴇ 🅼🅾🅽🅴🆈 ｎｏｗ", "make MONEY now"),
        ("f\u0336r\u0336e\u200be", "free"),
    ],
)
def test_a_disguise_is_seen_through(disguised, plain):
    assert undisguise(disguised) == plain


@pytest.mark.parametrize(
    "text",
    [
        "А сор у реки, и iPhone тоже",
        "Καλημέρα, ο κόσμος",
        "用Python写一个API",
        "Is it a B or a C, e.g. in v1.2.3? It's a b.",
        "Tiếng Việt có dấu",
        "Привет, це їжа",
    ],
)
def test_real_text_is_left_alone(text):
    assert undisguise(text) == text


@given(st.text("aоbжΑ .\u0301加\ufdfa", max_size=40))
def test_no_text_grows(text):
    assert len(undisguise(text)) <= len(text)


def test_stored_weights_of_format_2_keep_their_meaning():
    buckets, value = HASHINGS[2].features("Hi 7")
    assert (buckets[:3].tolist(), len(buckets)) == ([32193, 45944, 67170], 18)
    assert value == pytest.approx(18**-0.5)
