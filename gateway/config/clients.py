"""What the operator says of the framework that calls, and of the refusals that it would post."""

from typing import Annotated, Any, Literal

import regex
from pydantic import Discriminator, Field, Tag, field_validator

from gateway.config.entry import Section

Reply = Annotated[str, Field(max_length=2000, pattern=r"\S")]
HeaderName = Annotated[str, Field(pattern=r"^[\w-]{1,128}$")]
ClientName = Literal["astrbot", "nonebot-llmchat", "open-webui"]


class OwnClient(Section):
    pattern: str = Field(max_length=2000)

    @field_validator("pattern")
    @classmethod
    def _check_groups(cls, pattern: str) -> str:
        try:
            groups = regex.compile(pattern).groupindex
        except regex.error as error:
            raise ValueError(f"it is no regular expression: {error}") from None
        if not {"user", "text"} <= groups.keys():
            raise ValueError("it needs the groups (?P<user>…) and (?P<text>…)")
        return pattern


def _kind(client: Any) -> str:
    return "name" if isinstance(client, str) else "own"


Client = Annotated[
    Annotated[ClientName, Tag("name")] | Annotated[OwnClient, Tag("own")], Discriminator(_kind)
]


class Replies(Section):
    """Texts to answer with, each in place of an error."""

    ad: Reply | None = None
    quota: Reply | None = None
    banned: Reply | None = None
