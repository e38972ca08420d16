"""The traffic that the benchmark sends."""

import random
from collections.abc import Callable
from typing import Any

Request = dict[str, Any]

TOPICS = [
    "the history of the bicycle",
    "how bees find flowers",
    "why cities grow along rivers",
    "the invention of paper",
    "what makes bread rise",
    "life in the deep sea",
    "how maps shaped trade",
    "the first computers",
    "why languages change",
    "the making of glass",
    "how volcanoes form",
    "the uses of salt",
]


def _essays(chance: random.Random, count: int, tokens: int) -> list[Request]:
    return [
        {
            # The number comes first, so that no server has the prompt cached.
            "messages": [
                {
                    "role": "user",
                    "content": f"{chance.randrange(10**6)}. Write an essay on {topic}.",
                }
            ],
            "temperature": 0.7,
            "max_tokens": tokens,
            "ignore_eos": True,
        }
        for topic in chance.sample(TOPICS, count)
    ]


# Each gives the requests of one round, which are all sent at once.
WORKLOADS: dict[str, Callable[[random.Random], list[Request]]] = {
    "solo": lambda chance: _essays(chance, count=1, tokens=96),
    "crowd": lambda chance: _essays(chance, count=8, tokens=48),
}
