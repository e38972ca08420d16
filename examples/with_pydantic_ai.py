"""Pydantic AI: an agent with a tool, through chat completions and through Responses."""

import os
from typing import Literal

from pydantic_ai import Agent


def get_weather(city: Literal["Paris", "Tokyo"]) -> str:
    """Weather in a city"""
    print("looked up", city)
    return "sunny"


for api in ("openai-chat", "openai-responses"):
    agent = Agent(
        f"{api}:{os.environ['MODEL']}", tools=[get_weather], model_settings={"temperature": 0}
    )
    print(agent.run_sync("What is the weather in Paris?").output)
