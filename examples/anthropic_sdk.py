"""Anthropic's SDK: a stream, a count of tokens, and a tool call."""

import os

from anthropic import Anthropic

client = Anthropic()  # reads ANTHROPIC_BASE_URL and ANTHROPIC_API_KEY
common = {"model": os.environ["MODEL"], "thinking": {"type": "disabled"}}
messages = [{"role": "user", "content": "What is the weather in Paris?"}]

with client.messages.stream(
    messages=messages, max_tokens=32, extra_body={"sampling_threshold": 0.05}, **common
) as stream:
    for text in stream.text_stream:
        print(text, end="")
    print("\nbackend:", stream.get_final_message().backend)

print("input tokens:", client.messages.count_tokens(messages=messages, **common).input_tokens)

weather = {
    "name": "weather",
    "description": "Today's weather in a city.",
    "input_schema": {
        "type": "object",
        "properties": {"city": {"enum": ["Paris", "Tokyo"]}},
        "required": ["city"],
        "additionalProperties": False,
    },
}
message = client.messages.create(
    messages=messages,
    max_tokens=256,
    tools=[weather],
    tool_choice={"type": "tool", "name": "weather"},
    **common,
)
print("call:", message.content[-1].name, message.content[-1].input)
