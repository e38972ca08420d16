import pytest

from gateway.chat.prompt.content_parts import PartsTemplate
from gateway.chat.prompt.quoting import IMAGE
from tests.support.tiny import CHATML

PARTS_ONLY = (
    "{% for message in messages %}{{ message.role }}"
    "{{ ':' if message.content[0].type == 'image' else ': ' }}"
    "{% for part in message.content %}"
    "{% if part.type == 'text' %}{{ part.text }}"
    "{% elif part.type == 'image' and message.role == 'user' %}<image>{% endif %}"
    "{% endfor %};{% endfor %}"
)
IMAGES_FIRST = (
    "{% for message in messages %}"
    "{% for part in message.content | selectattr('type', 'eq', 'image') %}<image>{% endfor %}"
    "{% for part in message.content | selectattr('type', 'eq', 'text') %}{{ part.text }}"
    "{% endfor %}{% endfor %}"
)


@pytest.mark.parametrize(
    ("source", "role", "content", "expected"),
    [
        (PARTS_ONLY, "user", "Hi", "user: Hi;"),
        (PARTS_ONLY, "user", "@Hi", "user:@Hi;"),
        (PARTS_ONLY, "user", "A@@B@", "user: A@@B@;"),
        (PARTS_ONLY, "user", "A<image>B@", "user: A<image>B@;"),
        (PARTS_ONLY, "tool", "A@", "tool: A@;"),
        (IMAGES_FIRST, "user", "A@B", "A@B"),
        (CHATML, "user", "A@B", "<|im_start|>user\nA@B<|im_end|>\n<|im_start|>assistant\n"),
        ("{{ '>' + messages[0].content }}", "user", "A@B", ">A@B"),
    ],
)
def test_text_and_images_keep_their_places(source, role, content, expected):
    messages = [{"role": role, "content": content.replace("@", IMAGE)}]
    assert PartsTemplate(source, {}).render(messages, {}).replace(IMAGE, "@") == expected
