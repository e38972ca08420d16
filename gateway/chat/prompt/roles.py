"""The orders of roles that a template takes, and how a conversation is fitted to them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby, takewhile
from typing import Any, Self

from gateway.chat.families.family import Messages
from gateway.chat.prompt.quoting import NOTHING
from gateway.chat.prompt.samples import conversation

NOTE = "[System note]"


@dataclass(frozen=True)
class Roles:
    """The orders of roles that a template neither refuses nor drops."""

    nothing: bool
    """No message at all, as before a continued greeting."""
    system: bool
    system_mid_turn: bool
    """False for Mistral Nemo, which writes the system text only into a final user message."""
    late_system: bool
    """A system message anywhere in the conversation is written in its place."""
    greeting: bool
    repeated_user: bool
    repeated_assistant: bool
    user_after_result: bool
    lone_result: bool
    """A result that follows no call, as in a history that a client has trimmed."""

    @classmethod
    def of(cls, render: Callable[[Messages], str]) -> Self:
        def keeps(roles: str) -> bool:
            messages = conversation(roles)
            prompt = render(messages)
            return all(message["content"] in prompt for message in messages)

        def takes(roles: str, fitted: str) -> bool:
            """Return whether to leave `roles` alone: they work, or `fitted` would not either."""
            return keeps(roles) or not keeps(fitted)

        def keeps_in_order(roles: str) -> bool:
            messages = conversation(roles)
            places = [render(messages).find(message["content"]) for message in messages]
            return places[0] >= 0 and places == sorted(places)

        return cls(
            nothing=bool(render([])),
            system=takes("system user", "user"),
            system_mid_turn=takes("system user assistant", "user assistant"),
            late_system=keeps_in_order("system system user system"),
            greeting=takes("assistant user", "user assistant user"),
            repeated_user=takes("user user", "user"),
            repeated_assistant=takes("user assistant assistant user", "user assistant user"),
            user_after_result=takes("user call tool user", "user call tool assistant user"),
            lone_result=takes("user assistant tool", "user assistant user"),
        )

    def fitted(self, messages: Messages) -> Messages:
        """Join turns, or add empty ones, to suit the template. All text stays, in its order."""
        if not messages:
            return [] if self.nothing else [{"role": "user", "content": ""}]
        if not (self.system and (self.system_mid_turn or messages[-1]["role"] == "user")):
            messages = [m | {"role": "user"} if m["role"] == "system" else m for m in messages]
        if not self.lone_result:
            messages = _lone_results_as_user(messages)
        result: Messages = []
        speaker: str | None = None  # of the latest turn that is neither a call nor a result
        repeats = {"user": self.repeated_user, "assistant": self.repeated_assistant}
        may_answer = {None: self.greeting, "assistant": self.repeated_assistant, "user": True}
        for kind, group in groupby(messages, _kind):
            # A call is never joined to the text before it, which some templates would then drop.
            if kind in ("assistant", "call") and not may_answer[speaker]:
                result.append({"role": "user", "content": ""})
                speaker = "user"
            elif kind == speaker == "user" and not self._lets_user_follow(result[-1]):
                result.append({"role": "assistant", "content": NOTHING})
            run = list(group)
            result += run if repeats.get(kind, True) else [_joined(run)]
            speaker = kind if kind in repeats else speaker
        return result

    def _lets_user_follow(self, message: dict[str, Any]) -> bool:
        return self.repeated_user if message["role"] == "system" else self.user_after_result


def with_one_system_message(messages: Messages) -> Messages:
    """Join the opening system messages, and make each later one a note in a turn at its place.

    At the top, a note would change the prompt's beginning and miss the cache. It joins a tool's
    result where it can, since a new user turn makes some templates drop the model's thinking.
    """
    opening = list(takewhile(lambda message: message["role"] == "system", messages))
    turns = [opening] if opening else []
    waiting: Messages = []  # notes between a call and its result
    for message in messages[len(opening) :]:
        if message["role"] == "tool":
            turns.append([message, *waiting])
            waiting = []
        elif message["role"] != "system":
            turns += [waiting, [message]] if waiting else [[message]]
            waiting = []
        else:
            note = {"role": "user", "content": f"{NOTE}\n{message['content']}"}
            if turns[-1][0]["role"] == "assistant":
                waiting.append(note)
            else:
                turns[-1].append(note)
    turns += [waiting] if waiting else []
    return [turn[0] | {"content": _joined(turn)["content"]} for turn in turns]


def _kind(message: dict[str, Any]) -> str:
    return "call" if "tool_calls" in message else str(message["role"])


def _lone_results_as_user(messages: Messages) -> Messages:
    result: Messages = []
    for message in messages:
        follows_call = result and _kind(result[-1]) in ("call", "tool")
        is_lone = message["role"] == "tool" and not follows_call
        result.append({"role": "user", "content": message["content"]} if is_lone else message)
    return result


def _joined(run: Messages) -> dict[str, Any]:
    return run[-1] | {"content": "\n\n".join(filter(None, (each["content"] for each in run)))}
