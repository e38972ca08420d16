"""The benchmark's requests. Each begins with a random number, so no server has it cached."""

from random import Random
from typing import Any

Request = dict[str, Any]
Message = dict[str, str]

# Every filter is named, since servers differ in their defaults.
QWEN_SAMPLING = {"temperature": 0.7, "top_k": 20, "top_p": 0.8, "min_p": 0}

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
WORDS = [
    *("order", "price", "route", "score", "batch", "level", "entry", "stock", "limit", "share"),
    *("label", "frame", "event", "offer", "track", "shelf", "grade", "cycle", "field", "token"),
]
# Most are one token. llama-server hands a cached turn to any user who begins with the same token.
NICKNAMES = [name for a in "bcdfghjklmnpqrstvwxyz" for b in "aeiou" for name in (a + b, b + a)]
ENUM_FIELDS = {
    "main_reason_for_the_contact": ["late delivery", "damaged on arrival", "billing question"],
    "mood_of_the_customer_today": ["calm and patient", "mildly annoyed", "very angry"],
    "team_that_should_reply_next": ["first line support", "shipping desk", "accounts office"],
}
BOOLEAN_FIELDS = ["customer_asks_for_a_refund", "needs_a_reply_before_tomorrow"]
FUNCTION = """def collect_{0}_totals({1}_list, {2}_limit):
    {3}_totals = {{}}
    for {1} in {1}_list:
        if {1}.{2} is None:
            continue
        if {1}.{2} > {2}_limit:
            raise ValueError("the {2} of this {1} is too high")
        {4}_key = {1}.{4}.strip().lower()
        if {4}_key not in {3}_totals:
            {3}_totals[{4}_key] = 0
        {3}_totals[{4}_key] += {1}.{2}
    return sorted({3}_totals.items())"""


def user(text: str) -> Message:
    return {"role": "user", "content": text}


def question(chance: Random, text: str, tokens: int, **fields: Any) -> Request:
    message = user(f"{chance.randrange(10**6)}. {text}")
    return {"messages": [message], "temperature": 0, "max_tokens": tokens, **fields}


def essay(chance: Random, topic: str, tokens: int) -> Request:
    return question(chance, f"Write an essay on {topic}.", tokens, temperature=0.7, ignore_eos=True)


def advice(chance: Random, rules: int) -> str:
    """Return `rules` sentences of about 15 tokens each."""
    lines = [
        "When the {} of a {} changes, check its {} and its {}.".format(*chance.sample(WORDS, 4))
        for _ in range(rules)
    ]
    return " ".join(lines)


def remark(chance: Random) -> str:
    return " ".join(chance.choices(WORDS, k=20))


def handbook(chance: Random, rules: int) -> str:
    return f"Handbook {chance.randrange(10**6)}. {advice(chance, rules)}"


def history(chance: Random, *, turns: int, rules: int) -> list[Message]:
    """Return a system prompt and `turns` turns, of which the last has no answer yet."""
    messages = [{"role": "system", "content": handbook(chance, rules=1)}]
    for _ in range(turns):
        messages.append(user(advice(chance, rules)))
        messages.append({"role": "assistant", "content": "I will check."})
    return messages[:-1]


def next_turn(request: Request, answer: str, reply: str) -> Request:
    messages = [*request["messages"], {"role": "assistant", "content": answer}, user(reply)]
    return request | {"messages": messages}


def record(chance: Random, *, free_text: bool) -> Request:
    properties: dict[str, Any]
    if free_text:
        properties = {key: {"type": "string", "maxLength": 120} for key in ("summary", "reply")}
    else:
        properties = {key: {"type": "string", "enum": each} for key, each in ENUM_FIELDS.items()}
        properties |= {key: {"type": "boolean"} for key in BOOLEAN_FIELDS}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    described = {
        "name": "ticket",
        "strict": True,
        "schema": schema | {"additionalProperties": False},
    }
    complaint = "My {} came late, and the {} was broken.".format(*chance.sample(WORDS, 2))
    text = f"Describe this ticket as JSON: {complaint}"
    return question(
        chance, text, 256, response_format={"type": "json_schema", "json_schema": described}
    )


def code_edit(chance: Random, instruction: str) -> Request:
    code = FUNCTION.format(*chance.sample(WORDS, 5))
    return question(chance, f"{instruction}\n\n```python\n{code}\n```", 160)
