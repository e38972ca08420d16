"""The base of every request model."""

from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from gateway.api.core.options import Options
from gateway.config.entry import BackendName
from gateway.errors import unsupported
from gateway.neutral.caller import end_user_id

Name = Annotated[str, Field(max_length=256)]


class WireModel(BaseModel):
    """Types are strict, but 60.0 is 60. Unknown fields are ignored, and null means absent."""

    model_config = ConfigDict(extra="ignore", strict=True, frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, body: Any) -> Any:
        return cls._present_fields(body) if isinstance(body, dict) else body

    @classmethod
    def _present_fields(cls, body: dict[str, Any]) -> dict[str, Any]:
        return {
            key: int(value) if type(value) is float and _is_whole(value) else value
            for key, value in body.items()
            if value or not (value is None or cls._is_other_empty(key, value))
        }

    @classmethod
    def _is_other_empty(cls, key: str, value: Any) -> bool:
        """Detect `[]` sent for an object, or `{}` for a list. PHP and Lua write them alike."""
        if type(value) not in (list, dict) or key not in cls.model_fields:
            return False
        others = list if isinstance(value, dict) else dict | BaseModel
        return isinstance(cls.model_fields[key].default, others)


class RequestBody(WireModel):
    """A request body. Fields may also come in an `extra_body` object; the top level wins."""

    UNSUPPORTED: ClassVar[dict[str, list[Any]]] = {}
    """Known fields that cannot be honoured, each with the values that ask for nothing."""
    OTHER_NAMES: ClassVar[dict[str, str]] = {}
    """Maps other servers' names for a field to ours. If both are sent, ours wins."""

    model: Name | None = None
    preferred_backend: BackendName | None = None
    safety_identifier: Any = Field(None, description="The end user, for whom the caller asks.")
    user: Any = Field(None, description="The end user, if there is no safety_identifier.")
    extra_body: dict[str, Any] = {}

    @classmethod
    def _present_fields(cls, body: dict[str, Any]) -> dict[str, Any]:
        extra = body.get("extra_body")
        nested = super()._present_fields(extra) if isinstance(extra, dict) else {}
        fields = nested | super()._present_fields(body)
        if isinstance(extra, dict):
            del fields["extra_body"]  # or it would keep its unknown fields in memory
        for name, harmless in cls.UNSUPPORTED.items():
            if name in fields and fields[name] not in harmless:
                raise unsupported(name, "This value" if harmless else "This field")
        for other, own in cls.OTHER_NAMES.items():
            if other in fields:
                fields.setdefault(own, fields.pop(other))
        return fields

    @field_validator("safety_identifier", "user")
    @classmethod
    def _shorten(cls, value: Any) -> str:
        return end_user_id(value)

    @property
    def end_user(self) -> str:
        return self.safety_identifier or self.user or ""

    def options(self, **field_names: str) -> Options:
        return Options(self.preferred_backend, end_user=self.end_user, field_names=field_names)


def _is_whole(number: float) -> bool:
    return number.is_integer() and abs(number) <= 2**53


def as_list(value: Any) -> Any:
    """Wrap a lone string in a list, for a field that takes one string or several."""
    return [value] if isinstance(value, str) else value
