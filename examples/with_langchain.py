"""LangChain: tools and structured output."""

import os
from typing import Literal

from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from pydantic import BaseModel


@tool
def get_weather(city: Literal["Paris", "Tokyo"]) -> str:
    """Weather in a city"""
    print("looked up", city)
    return "sunny"


class Trip(BaseModel):
    city: Literal["Paris", "Tokyo"]
    by_train: bool


model = ChatOpenAI(model=os.environ["MODEL"], temperature=0, reasoning_effort="none")
with_tools = model.bind_tools([get_weather])
messages = [HumanMessage("What is the weather in Paris?")]
messages.append(with_tools.invoke(messages))
messages += [get_weather.invoke(call) for call in messages[-1].tool_calls]
print("".join(chunk.text for chunk in with_tools.stream(messages)))

print(repr(model.with_structured_output(Trip).invoke("Plan a trip.")))
