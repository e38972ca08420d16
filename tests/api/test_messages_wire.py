"""Anthropic's blocks to neutral messages, and deltas to its blocks."""

from hypothesis import given
from hypothesis import strategies as st

from gateway.api.anthropic.answer import BlockWriter
from gateway.api.anthropic.request import PromptBody
from gateway.api.core.provenance import shortened
from gateway.config.entry import Defaults
from gateway.neutral.events import CallDelta, Delta
from tests.support.server import HELLO, user


def translate(messages=HELLO, defaults=None, **fields):
    body = PromptBody.model_validate({"messages": messages, **fields})
    request, options = body.translate("", defaults or Defaults())
    return request, list(options.ignored)


def text(words):
    return {"type": "text", "text": words}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def said(request):
    return [(message.role, message.content) for message in request.messages]


def test_only_the_billing_header_leaves_the_system_prompt():
    header = "x-anthropic-billing-header: cc_version=2.1.101.e51; cc_entrypoint=cli; cch=a5145;"
    for system in (f"{header}Be brief.", f"{header}\nBe brief.", [text(header), text("Be brief.")]):
        assert said(translate(system=system)[0])[0] == ("system", "Be brief.")
    assert said(translate(user(header))[0]) == [("user", header)]


def test_results_follow_their_calls_in_order_and_an_error_is_marked():
    calls = [{"type": "tool_use", "id": name, "name": "f", "input": {}} for name in "ab"]
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "from elsewhere"}
    failed = {"type": "tool_result", "tool_use_id": "b", "content": "No file", "is_error": True}
    empty = {"type": "tool_result", "tool_use_id": "a"}
    turn = [assistant(thought, text("Looking."), calls[0]), assistant(calls[1])]
    request, _ = translate([*HELLO, *turn, *user([failed, text("Go on."), empty])])
    assert said(request)[1:] == [
        ("assistant", "Looking."),
        ("tool", ""),
        ("tool", "Error:\nNo file"),
        ("user", "Go on."),
    ]
    assert (request.messages[1].reasoning, len(request.messages[1].tool_calls)) == ("Hm.", 2)


def test_documents_and_search_results_are_read_as_text():
    picture = {"type": "image", "source": {"type": "url", "url": "data:;base64,"}}
    plain = {"type": "document", "title": "A", "source": {"type": "text", "data": "B"}}
    mixed = {"type": "document", "source": {"type": "content", "content": [text("C"), picture]}}
    found = {"type": "search_result", "title": "D", "source": "E", "content": [text("F")]}
    request, ignored = translate(user([plain | {"citations": {"enabled": True}}, mixed, found]))
    assert said(request) == [("user", "A\nB\nCD\nE\nF")]
    assert [image.offset for image in request.images] == [5]
    assert ignored == ["messages[0].content[0].citations"]


def test_a_system_message_can_be_cleared_by_the_next_user_message():
    passing = {"role": "system", "content": "Hurry.", "clear_at": "next_user_message"}
    request, _ = translate([*HELLO, passing, assistant(text("Hi")), *HELLO, passing])
    assert [role for role, _ in said(request)] == ["user", "assistant", "user", "system"]


def test_an_empty_prefill_is_none():
    request, _ = translate([*HELLO, {"role": "assistant", "content": ""}])
    assert (said(request), request.continue_final_message) == ([("user", "Hello")], False)


def test_asking_for_thinking_overrides_an_entry_that_has_it_off():
    for default, effort in (("none", "medium"), ("low", "low")):
        defaults = Defaults(reasoning_effort=default)
        assert (
            translate(defaults=defaults, thinking={"type": "adaptive"})[0].reasoning_effort
            == effort
        )


def test_what_is_left_out_is_named_up_to_a_limit():
    turn = assistant({"type": "redacted_thinking", "data": "a"}, {"type": "server_tool_use"})
    thinking = {"type": "adaptive", "display": "omitted"}
    assert translate([*HELLO, turn, *HELLO], thinking=thinking, mcp_servers=[], speed="fast")[
        1
    ] == [
        "speed",
        "thinking.display",
        "messages[1].content[0]",
        "messages[1].content[1]",
    ]
    assert shortened(translate([turn, *HELLO] * 100, speed="fast")[1]) == [
        "speed",
        "messages[*].content[*]",
    ]


PIECES = st.lists(st.text("ab", min_size=1), min_size=1, max_size=3)


@given(PIECES, st.lists(st.tuples(PIECES, PIECES), max_size=3), st.booleans())
def test_blocks_never_overlap_and_lose_nothing(thought, rounds, crowded):
    """With speculation, one delta may hold the end of a call and the text after it."""
    deltas = [Delta("", 0, "", reasoning=piece) for piece in thought]
    expected = [["thinking", "".join(thought)]]
    for index, (words, arguments) in enumerate(rounds):
        carried = deltas.pop().calls if crowded and index else []
        deltas += [Delta("", 0, words[0], calls=carried), *(Delta("", 0, w) for w in words[1:])]
        deltas += [Delta("", 0, "", calls=[CallDelta(index, "", "id", "f")])]
        deltas += [Delta("", 0, "", calls=[CallDelta(index, piece)]) for piece in arguments]
        expected += [["text", "".join(words)], ["tool_use", "".join(arguments)]]
    writer, blocks, stopped = BlockWriter(), [], 0
    for event in [*(each for delta in deltas for each in writer.write(delta)), *writer.close()]:
        assert event["index"] == stopped
        if event["type"] == "content_block_start":
            blocks.append([event["content_block"]["type"], ""])
        elif event["type"] == "content_block_stop":
            stopped += 1
        else:
            fields = ("thinking", "text", "partial_json")
            blocks[-1][1] += "".join(event["delta"].get(field, "") for field in fields)
    assert (blocks, stopped) == (expected, len(expected))
