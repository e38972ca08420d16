"""LangChain through Ollama's API: a streamed answer, with a tool. OLLAMA_HOST names the server."""

import os
from typing import Literal

from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_ollama import ChatOllama


@tool
def get_weather(city: Literal["Paris", "Tokyo"]) -> str:
    """Weather in a city"""
    print("looked up", city)
    return "sunny"


model = ChatOllama(
    model=os.environ["MODEL"], temperature=0, reasoning=False, validate_model_on_init=True
).bind_tools([get_weather])
messages = [HumanMessage("What is the weather in Paris?")]
messages.append(model.invoke(messages))
messages += [get_weather.invoke(call) for call in messages[-1].tool_calls]
print("".join(chunk.text for chunk in model.stream(messages)))
