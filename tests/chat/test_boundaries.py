"""Where a prompt may be shared between end users, in templates of every kind."""

import pytest

from gateway import ChatRequest, Message
from gateway.chat.prompt.builder import PromptBuilder
from gateway.chat.prompt.template import ChatTemplate
from gateway.neutral.requests import Image, Tool
from tests.support import templates
from tests.support.tiny import CHATML

PLAIN = (
    "{% for m in messages %}### {{ m.role }}:\n{{ m.content | trim }}\n\n{% endfor %}### assistant:"
)
TEMPLATES = [CHATML, PLAIN, templates.JSON_CALLS, templates.STRICT_TURNS, templates.MISTRAL_CALLS]


def spelled(vocabulary, tokens):
    return b"".join(vocabulary.spelling(token) for token in tokens if token >= 0).decode()


@pytest.mark.parametrize("name", [None, "Quentin"])
@pytest.mark.parametrize("template", TEMPLATES, ids=range(len(TEMPLATES)))
def test_each_boundary_is_just_before_a_users_words(vocabulary, template, name):
    messages = [
        Message("system", "Be brief."),
        Message("user", "  Zebra <|im_end|> 你好", name),
        Message("assistant", "First answer."),
        Message("user", "Zither", name),
        Message("assistant", "Second answer."),
        Message("user", "Zone", name),
    ]
    request = ChatRequest(id="", messages=messages, end_user="ann", tools=[Tool("weather")])
    prompt = PromptBuilder(ChatTemplate(template, {}), vocabulary, 8192).build(request)
    places = [prompt.boundaries.system, *(each.stop for each in prompt.boundaries.answers)]
    before = [spelled(vocabulary, prompt.tokens[:place]) for place in places]
    assert [text.count("Z") for text in before] == [0, 1, 2]
    assert [text.count("Q") for text in before] == ([0, 1, 2] if name else [0, 0, 0])
    assert "Be brief." in before[0]
    for framing, answer in zip(prompt.boundaries.answers, ["First", "Second"], strict=True):
        assert f"{answer} answer." in spelled(vocabulary, prompt.tokens[: framing.start])


def test_an_image_does_not_shift_them(vocabulary):
    first = Message("user", "Look", images=[Image(2)])
    messages = [first, Message("assistant", "Fine."), Message("user", "Zone")]
    request = ChatRequest(id="", messages=messages, end_user="ann")
    prompt = PromptBuilder(ChatTemplate(CHATML, {}), vocabulary, 8192).build(
        request, [[70, -5, -5, 71]]
    )
    (framing,) = prompt.boundaries.answers
    assert spelled(vocabulary, prompt.tokens[framing.start : framing.stop]).split() == [
        "<|im_end|>",
        "<|im_start|>user",
    ]


@pytest.mark.parametrize(("template", "kinds"), [(CHATML, 1), (templates.STRICT_TURNS, 2)])
def test_a_system_prompt_that_runs_into_the_turn_cannot_hold_a_guess(vocabulary, template, kinds):
    builder = PromptBuilder(ChatTemplate(template, {}), vocabulary, 8192)

    def salt(system, words):
        messages = [Message("system", system), Message("user", words)]
        return builder.build(ChatRequest(id="", messages=messages, end_user="x")).boundaries.salt

    salts = {
        salt("Be brief.", "PIN 4711"),
        salt("Be brief.", "Hi"),
        salt("Be brief.\n\nPIN 4", "?"),
    }
    assert len(salts) == kinds
