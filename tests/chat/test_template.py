import pytest

from gateway.chat.prompt.template import ChatTemplate
from gateway.errors import GatewayError

MESSAGES = [{"role": "user", "content": "<b>é</b> {{ 1 + 1 }}"}, {"role": "user", "content": "b"}]


@pytest.mark.parametrize(
    "source",
    [
        "{% for m in messages %}\n  {% if true %}\n{{ m.content }}\n  {% endif %}\n{% endfor %}\n",
        "{{ messages | tojson }}{{ messages[0] | tojson(indent=2) }}",
        "{% for m in messages %}{{ m.role }}{% break %}{% endfor %}{{ eos_token }}{{ bos_token }}",
        "{% generation %}{{ mood }}{% endgeneration %}{{ strftime_now('%%') }}",
        "{{ tools is none }} {{ add_generation_prompt }} {{ messages[0].absent is defined }}",
    ],
)
def test_it_renders_as_transformers_does(tiny_tokenizer, source):
    expected = tiny_tokenizer.apply_chat_template(
        MESSAGES, chat_template=source, tokenize=False, add_generation_prompt=True, mood="calm"
    )
    template = ChatTemplate(source, {"eos_token": "<|im_end|>"})
    assert template.render(MESSAGES, {"mood": "calm"}) == expected


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
    ],
)
def test_a_refusal_or_an_escape_is_a_clear_error(source, cause):
    with pytest.raises(GatewayError, match=cause) as refusal:
        ChatTemplate(source, {}).render(MESSAGES, {})
    assert refusal.value.status == 400


def test_arguments_cannot_replace_the_messages():
    with pytest.raises(GatewayError, match="cannot set 'messages'"):
        ChatTemplate("", {}).render(MESSAGES, {"messages": []})
