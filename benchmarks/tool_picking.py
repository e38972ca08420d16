"""How often a model picks the right tool, or none, for twenty questions. They are model-written."""

import argparse
from typing import Any

import httpx2

from benchmarks.serving import gateway

# A description, and the parameters with their types.
TOOLS = {
    "get_weather": ("Get the current weather in a city", {"city": "string"}),
    "calculate": ("Evaluate an arithmetic expression", {"expression": "string"}),
    "send_email": ("Send an email", {"to": "string", "body": "string"}),
    "set_timer": ("Start a countdown timer", {"minutes": "integer"}),
    "search_web": ("Search the web for recent information", {"query": "string"}),
    "convert_currency": (
        "Convert an amount of money",
        {"amount": "number", "source": "string", "target": "string"},
    ),
}
QUESTIONS = {
    "What's the weather like in Lisbon right now?": "get_weather",
    "Do I need an umbrella in Glasgow today?": "get_weather",
    "Quel temps fait-il à Lyon ?": "get_weather",
    "What is 4817 times 293?": "calculate",
    "Work out 17.5% of 2,340 for me.": "calculate",
    "Split a bill of 187.60 between seven people.": "calculate",
    "Email dana@example.com to say that I'll be late.": "send_email",
    "Let omar@example.org know the report is finished.": "send_email",
    "Write to hr@example.com and ask for Friday off.": "send_email",
    "Set a timer for 12 minutes.": "set_timer",
    "The pasta needs nine minutes. Tell me when it's done.": "set_timer",
    "wake me in half an hour pls": "set_timer",
    "Search for reviews of the newest Kindle.": "search_web",
    "Who won last night's Champions League match?": "search_web",
    "Any news on the rail strike?": "search_web",
    "Convert 250 US dollars to euros.": "convert_currency",
    "How much is 9000 yen in pounds?": "convert_currency",
    "Hi there, how are you?": None,
    "Write a two-line poem about autumn.": None,
    "Thanks, that's all for today.": None,
}


def described(name: str) -> dict[str, Any]:
    description, types = TOOLS[name]
    properties = {key: {"type": kind} for key, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": list(types)}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="as in models.json")
    entry = {"id": "model", "source": parser.parse_args().source, "context": 2048}
    body = {"tools": list(map(described, TOOLS)), "temperature": 0, "max_tokens": 64}
    body["parallel_tool_calls"] = False
    right = 0
    with gateway([entry]) as served, httpx2.Client(base_url=served.url, timeout=600) as client:
        for question, wanted in QUESTIONS.items():
            messages = [{"role": "user", "content": question}]
            response = client.post("/v1/chat/completions", json=body | {"messages": messages})
            message = response.raise_for_status().json()["choices"][0]["message"]
            calls = [call["function"] for call in message.get("tool_calls") or []]
            is_right = (calls[0]["name"] if calls else None) == wanted
            right += is_right
            answer = calls[0] if calls else message["content"]
            print(f"{'right' if is_right else 'WRONG'}  {question}  {answer!r}", flush=True)
    print(f"{right} of {len(QUESTIONS)}")


if __name__ == "__main__":
    main()
