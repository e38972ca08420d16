"""LiteLLM: reasoning and an extension field, plain and streamed."""

import os

import litellm

request = {
    "model": f"openai/{os.environ['MODEL']}",
    "messages": [{"role": "user", "content": "Say hello."}],
    "temperature": 0,
    "extra_body": {"sampling_threshold": 0.05},
}
answer = litellm.completion(**request)
print(answer.choices[0].message.reasoning_content, "| backend:", answer.backend)

for chunk in litellm.completion(**request, stream=True):
    print(chunk.choices[0].delta.content or "", end="")
print()
