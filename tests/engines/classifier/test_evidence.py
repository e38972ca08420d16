import pytest

from gateway import ModelEntry
from gateway.engines.classifier.evidence import with_evidence
from gateway.engines.classifier.folder import ClassifierFolder
from gateway.engines.classifier.loading import load_cascade
from gateway.engines.classifier.text import as_shown
from tests.support.encoder import AD


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("main di 𝐗𝐔𝐗𝐔𝟒𝐃 aja", "main di XUXU4D¤ aja"),
        ("Зaрaбoтoк тут", "Заработок¤ тут"),
        ("solve 𝑥𝑦 = 𝟏 ¤", "solve xy = 1"),
        ("see https://www.Example.org/a?b=1, or ask @ann_b", "see example.org/ , or ask @"),
        ("@5511230098 欢迎", "欢迎"),
        ("@ann https://t.me/+abc example.com", ""),
        ("and/or a@b.com 3.5/4", "and/or a@b.com 3.5/4"),
    ],
)
def test_disguises_are_marked_and_links_cut_short(text, read):
    assert with_evidence(text) == read


def test_an_override_reverses_to_the_end_of_its_line_or_its_pop():
    assert as_shown("a\u202ecb\u202cd\u202efe\ng") == "abc\u202cdef\ng"


@pytest.fixture(scope="module")
def builtin():
    entry = ModelEntry(id="ads", engine="classifier", source="builtin:ads")
    return load_cascade(entry, ClassifierFolder.find(entry, print), print)


@pytest.mark.parametrize(
    "text",
    [
        "https://www.youtube.com/watch?v=dQw4w9WgXcQ",
        "您好，我想订一间靠海的客房。",
        "@5511230098 欢迎新人！",
        "Your code is 482913. Do not share it.",
        "User ID: 5511230098, Nickname: Alice",
    ],
)
def test_a_link_a_greeting_or_a_mention_is_no_ad(builtin, text):
    assert builtin.score(text) < 0.9


def test_a_disguise_raises_the_score_and_hides_nothing(builtin):
    assert builtin.score("coba di 𝐊𝐎𝐁𝐀𝟕𝟕") > builtin.score("coba di KOBA77")
    assert min(builtin.score("\u202e" + each) for each in (AD, AD[::-1])) > 0.9
