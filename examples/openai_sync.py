"""OpenAI's SDK: a stream, a parsed answer, and the Responses API."""

import os
from typing import Literal

from openai import OpenAI
from pydantic import BaseModel

client = OpenAI(_strict_response_validation=True)  # reads OPENAI_BASE_URL and OPENAI_API_KEY
model = os.environ["MODEL"]


class Trip(BaseModel):
    city: Literal["Paris", "Tokyo"]
    by_train: bool


for chunk in client.chat.completions.create(
    model=model,
    messages=[{"role": "user", "content": "Say hello."}],
    max_tokens=32,
    reasoning_effort="none",
    stream=True,
    extra_body={"sampling_threshold": 0.05},
):
    print(chunk.choices[0].delta.content or "", end="")
print("\nbackend:", chunk.backend)

response = client.responses.parse(
    model=model, input="Plan a trip.", text_format=Trip, reasoning={"effort": "none"}
)
print(repr(response.output_parsed))
