"""The orders of roles that a template takes, and how a conversation is fitted to them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from gateway.chat.families.family import Messages
from gateway.chat.quoting import NOTHING
from gateway.chat.samples import conversation, texts_of


@dataclass(frozen=True)
class Roles:
    """What it neither refuses nor drops."""

    system: bool
    late_system: bool
    greeting: bool
    repeated_user: bool
    repeated_assistant: bool
    user_after_result: bool

    @classmethod
    def of(cls, render: Callable[[Messages], str]) -> Self:
        def keeps(roles: str) -> bool:
            messages = conversation(roles)
            prompt = render(messages)
            return all(text in prompt for text in texts_of(messages))

        def takes(roles: str, fitted: str) -> bool:
            """Nothing is changed for a template that would not take the change either."""
            return keeps(roles) or not keeps(fitted)

        return cls(
            system=takes("system user", "user"),
            late_system=keeps("system system user system"),
            greeting=takes("assistant user", "user assistant user"),
            repeated_user=takes("user user", "user"),
            repeated_assistant=takes("user assistant assistant user", "user assistant user"),
            user_after_result=takes("user call tool user", "user call tool assistant user"),
        )

    def fitted(self, messages: Messages) -> Messages:
        """All text stays, in its order. Turns are joined, or an empty one is put between."""
        result: Messages = []
        for message in messages:
            role, last = message["role"], result[-1]["role"] if result else "system"
            if role == "system" and not self.system:
                role, message = "user", message | {"role": "user"}
            if role == last and self._joins(role):
                if "tool_calls" not in message and "tool_calls" not in result[-1]:
                    texts = filter(None, [result[-1]["content"], message["content"]])
                    result[-1] = result[-1] | {"content": "\n\n".join(texts)}
                    continue
                if "tool_calls" not in result[-1]:  # some templates drop text beside a call
                    result.append({"role": "user", "content": ""})
            elif role == "assistant" and last == "system" and not self.greeting:
                if all(each["role"] == "system" for each in result):
                    result.append({"role": "user", "content": ""})
            elif role == "user" and last == "tool" and not self.user_after_result:
                result.append({"role": "assistant", "content": NOTHING})
            result.append(message)
        return result

    def _joins(self, role: str) -> bool:
        takes = {"user": self.repeated_user, "assistant": self.repeated_assistant}
        return not takes.get(role, True)
