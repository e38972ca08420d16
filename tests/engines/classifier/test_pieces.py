import html
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.engines.classifier.pieces import MAX_DEPTH, MAX_PIECES, blocks, pieces

AD = "兼职日结，日入五百，加微信详聊"
WORDS = st.text("ab 兼职，\"'\\/&😀", min_size=1, max_size=30).map(lambda text: f"甲{text}乙")
WRAPPERS = st.sampled_from(
    [
        lambda text: json.dumps({"user": "ann", "text": text, "id": 7}),
        lambda text: json.dumps([{"type": "text", "data": [None, text]}], ensure_ascii=False),
        lambda text: f"An event:\n```json\n{json.dumps({'a': text}, indent=2)}\n```\nAnswer it.",
        lambda text: f"<message id='7'><time>now</time>{html.escape(text)}</message>",
        lambda text: f'<message text="{html.escape(text)}"/>',
    ]
)


def read(text):
    return [each for piece in pieces(text) for each in (piece, *blocks(piece))]


@given(WORDS, st.lists(WRAPPERS, min_size=1, max_size=4))
def test_words_come_out_of_any_nesting_as_they_went_in(words, wrappers):
    text = words
    for wrap in wrappers:
        text = wrap(text)
    assert words in pieces(text)


@given(st.text("<>/{}[]\"':,\\u0d8 \na=&;", max_size=60))
def test_any_text_gives_valid_pieces(text):
    assert all(each.encode() or not text for each in read(text))


@pytest.mark.parametrize(
    "text", ["Hello", "if a < b and c > d", "I <3 you", "see [1] and {x}", " Note: this ", AD]
)
def test_a_plain_message_is_read_once_as_it_is(text):
    assert read(text) == [text]


@pytest.mark.parametrize(
    "template",
    [
        "%s\n<system_reminder>Current datetime: 2026-03-01 12:00</system_reminder>",
        "<system_reminder>%s</system_reminder>",
        "<system_reminder>%s",
        '{"SenderNickname": "%s", "Message": "hello there"}',
        '{"%s": 1}',
        'Ann wrote "%s" in the group.',
        "Event(user='7', text='%s', group='Hiking')",
        "user_id=7 group=Hiking message=%s",
        '{"Message": "@机器人 %s"}',
        "{'text': '%s', 'ok': True}",
        '<at name="%s"/> hello there',
        "Hi\n[Ann] %s",
        "User ID: 7, Nickname: %s",
        "<消息><![CDATA[%s]]></消息>",
        "[小明/12:00:00]: %s",
        "Ann (5511230098) says: %s",
        "Sender: Ann\nMessage: %s\nChannel: general",
        "### The message\n%s\n### Your task\nAnswer it.",
        "<note>User ID: 7, Nickname: %s\nDay: Sunday</note>",
    ],
)
def test_nothing_is_exempt_for_looking_like_a_wrapper(template):
    assert AD in read(template % AD)


def test_words_are_read_where_a_tags_name_would_be():
    assert pieces("<Earn money fast, write to me now>") == ["Earn money fast, write to me now"]
    assert pieces('["",Earn,money,fast,true]') == ["Earn money fast"]
    assert "Earn money fast and write now" in pieces("<Earn money><fast and><write now>")


def test_an_ad_that_markup_cuts_up_is_joined_again():
    assert "兼职日结 日入五百 加微信详聊" in pieces('["兼职日结", "日入五百", "加微信详聊"]')
    assert "兼职\n\n日结" in pieces("兼职<br/>日结")


def test_past_the_limits_all_words_are_still_read():
    many = pieces(json.dumps([f"A message with the number {n}" for n in range(2000)] + ["加微信"]))
    assert len(many) == MAX_PIECES
    assert "加微信" in many[-1]
    text = AD
    for _ in range(MAX_DEPTH + 3):
        text = json.dumps([text])
    assert any(AD in each for each in pieces(text))


@pytest.mark.parametrize(
    "unit", ["<a", "<a ", "<a>", '["', '["a",', "[", "\\", "(a)", "a: \n", "</a", '<a b="', "[1:1"]
)
def test_the_work_is_linear(unit):
    """A quadratic search of this much text would outlast the suite's timeout."""
    assert sum(map(len, read(unit * 100_000))) < 4 * len(unit) * 100_000
