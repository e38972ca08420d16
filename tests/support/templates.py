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

_EACH = "{% for m in messages %}"
_EACH_CALL = "{% for c in m.tool_calls %}{% set f = c.function %}"
_LISTED = "{% if tools %}{{ tools | tojson }}{% endif %}"
_ALTERNATING = (
    "{% for m in messages if m.role in ['user', 'assistant'] and not m.tool_calls %}"
    "{% if (m.role == 'user') != loop.index is odd %}{{ raise_exception('Alternate') }}{% endif %}"
    "{% endfor %}"
)

GLM_CALLS = (
    (_LISTED + _EACH + "<|{{ m.role }}|>")
    + "{% if m.role == 'assistant' %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    + ("{{ m.content }}" + _EACH_CALL + "<tool_call>{{ f.name }}")
    + "{% for k, v in f.arguments | items %}<arg_key>{{ k }}</arg_key>"
    + "<arg_value>{{ v }}</arg_value>{% endfor %}</tool_call>{% endfor %}{% endfor %}"
    + "<|assistant|>{{ '</think>' if enable_thinking is false else '<think>' }}"
)

LLAMA_CALLS = (
    (_LISTED + _EACH + "<|start_header_id|>{{ m.role }}<|end_header_id|>{{ m.content }}")
    + (_EACH_CALL + "{% if not loop.first %}{{ raise_exception('One call') }}{% endif %}")
    + "{{ {'name': f.name, 'parameters': f.arguments} | tojson }}{% endfor %}<|eot_id|>{% endfor %}"
    + "<|start_header_id|>assistant<|end_header_id|>"
)

_MISTRAL = (
    (_ALTERNATING + _LISTED + _EACH)
    + "{% if m.role != 'assistant' %}[INST]{{ m.content }}[/INST]{% else %}"
    + "{% if m.content is string %}{{ m.content }}{% else %}"
    + "[THINK]{{ m.content[0].thinking }}[/THINK]{{ m.content[1].text }}{% endif %}"
    + (_EACH_CALL + "{% if c.id | length != 9 %}{{ raise_exception('Id') }}{% endif %}")
    + "ONE_CALL{% endfor %}</s>{% endif %}{% endfor %}"
)
MISTRAL_CALLS = _MISTRAL.replace(
    "ONE_CALL", "[TOOL_CALLS]{{ f.name }}[ARGS]{{ f.arguments | tojson }}"
)
MISTRAL_LISTS = _MISTRAL.replace(
    "ONE_CALL",
    "{{ '[TOOL_CALLS][' if loop.first else ', ' }}{{ f | tojson }}{{ ']' if loop.last }}",
)

HARMONY = (
    (_LISTED + "Reasoning: {{ reasoning_effort }}" + _EACH + "<|start|>{{ m.role }}")
    + "{% if m.thinking %}<|channel|>analysis<|message|>{{ m.thinking }}<|end|>"
    + "<|start|>assistant{% endif %}{% if m.tool_calls %}{% set f = m.tool_calls[0].function %}"
    + " to=functions.{{ f.name }}<|channel|>commentary json<|message|>{{ f.arguments | tojson }}"
    + "<|call|>{% else %}{{ '<|channel|>final' if m.role == 'assistant' }}<|message|>"
    + "{{ m.content }}<|end|>{% endif %}{% endfor %}<|start|>assistant"
)

GEMMA_CALLS = (
    (_LISTED + _EACH + "<|turn>{{ m.role }}: ")
    + "{% if m.reasoning_content %}<|channel>thought {{ m.reasoning_content }}<channel|>{% endif %}"
    + (_EACH_CALL + "<|tool_call>call:{{ f.name ~ '{' }}{% for k, v in f.arguments | items %}")
    + """{{ k }}:{{ '<|"|>' ~ v ~ '<|"|>' if v is string else v }}{{ ',' if not loop.last }}"""
    + "{% endfor %}}<tool_call|>{% endfor %}{{ m.content }}<turn|>{% endfor %}<|turn>assistant: "
    + "{{ '<|channel>thought <channel|>' if enable_thinking is false }}"
)

# No system message, no tools, and the user and the assistant in turn.
STRICT_TURNS = (
    (_ALTERNATING + _EACH)
    + "{% if m.role not in ['user', 'assistant'] %}{{ raise_exception('No such role') }}{% endif %}"
    + "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}<|im_start|>assistant"
)
