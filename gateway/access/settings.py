"""What the operator can say of a key or of an end user, by route or by command."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from gateway.config.clients import Client, Replies
from gateway.config.entry import Section
from gateway.config.settings import Quota, RateLimits

FINGERPRINT = "^[0-9a-f]{12}$"
MOST_GRACE_SECONDS = 30 * 86_400
LAST_SECOND = 253_402_300_799  # of the year 9999. A time in milliseconds is past it


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        raise ValueError("It should be Unix seconds, or a time such as 2030-01-31T12:00Z") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _checked_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
        raise ValueError("It should be up to 64 letters, digits and _.@-, and begin with no sign")
    if re.fullmatch(FINGERPRINT, name):
        raise ValueError("It could be taken for a key's fingerprint")
    return name


def _as_the_keys(value: Any) -> Any:
    is_one_quota = isinstance(value, dict) and value and value.keys() <= Quota.model_fields.keys()
    return {"key": value} if is_one_quota else value


def _as_one_quota(value: Any) -> Any:
    return value["user"] if isinstance(value, dict) and value.keys() == {"user"} else value


Time = Annotated[
    float,
    Field(ge=0, le=LAST_SECOND),
    BeforeValidator(_seconds, json_schema_input_type=float | str),
]
KeyName = Annotated[str, AfterValidator(_checked_name)]
UserQuota = Annotated[Quota, BeforeValidator(_as_one_quota)]
Permission = Literal["metrics", "models"]


class KeySettings(Section):
    models: list[Annotated[str, Field(max_length=256)]] | None = Field(
        None, min_length=1, max_length=1000, description="The only ones that it may use."
    )
    rate_limits: Annotated[RateLimits, BeforeValidator(_as_the_keys)] | None = None
    expires_at: Time | None = None
    moderation: Literal["off", "score", "block"] | None = None
    client: Client | None = None
    replies: Replies | None = None
    permissions: list[Permission] = Field([], max_length=2)


def overridden(quota: Quota, own: Quota | None) -> Quota:
    """Apply each limit that `own` names. One that it sets to null is lifted."""
    if not (own and own.model_fields_set):
        return quota
    return quota.model_copy(update=own.model_dump(exclude_unset=True))


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
