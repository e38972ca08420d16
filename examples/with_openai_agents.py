"""OpenAI's Agents SDK, streamed through the Responses API."""

import asyncio
import os
from typing import Literal

from agents import Agent, ModelSettings, Runner, function_tool, set_tracing_disabled

set_tracing_disabled(True)  # traces would go to OpenAI


@function_tool
def get_weather(city: Literal["Paris", "Tokyo"]) -> str:
    """Weather in a city"""
    print("looked up", city)
    return "sunny"


async def main() -> None:
    settings = ModelSettings(temperature=0)
    agent = Agent(
        "forecaster", model=os.environ["MODEL"], tools=[get_weather], model_settings=settings
    )
    result = Runner.run_streamed(agent, "What is the weather in Paris?")
    async for _ in result.stream_events():
        pass
    print(result.final_output)


asyncio.run(main())
