"""Small chat templates with the habits of Qwen's two generations."""

_TURN = "<|im_start|>{{ m.role }}\n"
_REASONING = "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}"
_TOOLS = "{% if tools %}<|im_start|>system\n{{ tools | tojson }} USAGE<|im_end|>\n{% endif %}"
_NO_THINKING = "{% if enable_thinking is false %}<think>\n\n</think>\n\n"

# The model opens its own think block, and null content fails.
JSON_CALLS = (
    _TOOLS.replace("USAGE", "<tool_call>")
    + "{% for m in messages %}"
    + (_TURN + _REASONING + "{{ '' + m.content }}")
    + "{% for c in m.tool_calls %}<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}"
    + "<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
    + (_NO_THINKING + "{% endif %}")
)

# The prompt opens the think block, and the order of the roles is checked.
XML_CALLS = (
    _TOOLS.replace("USAGE", "<tool_call><function=name>")
    + "{% if 'user' not in messages | map(attribute='role') %}"
    + "{{ raise_exception('No user query') }}{% endif %}"
    + "{% if reasoning_effort is defined %}{% if reasoning_effort not in ['low', 'xhigh'] %}"
    + "{{ raise_exception('No such effort') }}{% endif %}Effort: {{ reasoning_effort }}{% endif %}"
    + "{% for m in messages %}"
    + "{% if m.role == 'system' and not loop.first %}{{ raise_exception('Late') }}{% endif %}"
    + (_TURN + _REASONING + "{{ m.content }}")
    + "{% for c in m.tool_calls %}<tool_call>\n<function={{ c.function.name }}>\n"
    + "{% for k, v in c.function.arguments | items %}<parameter={{ k }}>\n{{ v }}\n</parameter>\n"
    + "{% endfor %}</function>\n</tool_call>{% endfor %}"
    + "<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
    + (_NO_THINKING + "{% else %}<think>\n{% endif %}")
)
