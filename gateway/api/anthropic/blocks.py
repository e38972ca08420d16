"""The content blocks of a request."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from types import GenericAlias
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Discriminator, Field, GetCoreSchemaHandler, Tag
from pydantic_core import CoreSchema

from gateway.api.core.bodies import Name, WireModel
from gateway.api.core.content import MAX_PARTS, as_parts
from gateway.api.core.parts import HistoryPart
from gateway.api.core.tools import FunctionName, JsonObject

Given = Annotated[bool, BeforeValidator(bool, json_schema_input_type=Any)]
"""The type of a field that the server ignores: only whether it was set to anything is kept."""


class Block(HistoryPart):
    """A content block. One of an unknown or misplaced type is refused or left out whole."""

    type: Name

    def unread_fields(self) -> Sequence[str]:
        return () if type(self) is Block else self.unread


class Blocks:
    """Marks a field that takes a string, or a list of these blocks, told apart by their `type`."""

    def __init__(self, *models: type[Block]) -> None:
        self._models = {get_args(each.model_fields["type"].annotation)[0]: each for each in models}

    def __get_pydantic_core_schema__(self, _: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        models: list[type[Block]] = [*self._models.values(), Block]
        union = reduce(or_, (Annotated[model, Tag(model.__name__)] for model in models))
        blocks = GenericAlias(list, Annotated[union, Discriminator(self._model_name)])
        limit = Field(max_length=MAX_PARTS, fail_fast=True)
        from_string = BeforeValidator(as_parts, json_schema_input_type=str | blocks)
        return handler.generate_schema(Annotated[blocks, limit, from_string])

    def _model_name(self, block: Any) -> str:
        kind = block.get("type") if isinstance(block, dict) else None
        return self._models.get(kind if isinstance(kind, str) else "", Block).__name__


class TextBlock(Block):
    type: Literal["text"]
    text: str


class ImageSource(WireModel):
    type: Name
    data: str | None = None
    url: str | None = None


class Transformations(WireModel):
    oversized_image: Name = "downsize"


class ImageBlock(Block):
    type: Literal["image"]
    source: ImageSource
    transformations: Transformations = Transformations()


class Citations(WireModel):
    enabled: bool = False


class DocumentSource(WireModel):
    type: Name
    data: str | None = None
    content: Annotated[list[Block], Blocks(TextBlock, ImageBlock)] | None = None


class DocumentBlock(Block):
    type: Literal["document"]
    source: DocumentSource
    title: str = ""
    context: str = ""
    citations: Citations = Citations()


Texts = Annotated[list[Block], Blocks(TextBlock)]


class SearchResultBlock(Block):
    type: Literal["search_result"]
    source: str
    title: str
    content: Texts
    citations: Citations = Citations()


class ToolReferenceBlock(Block):
    type: Literal["tool_reference"]
    tool_name: Name


READABLE = TextBlock, ImageBlock, DocumentBlock, SearchResultBlock


class ToolResultBlock(Block):
    type: Literal["tool_result"]
    tool_use_id: Name
    content: Annotated[list[Block], Blocks(*READABLE, ToolReferenceBlock)] = []
    is_error: bool = False
    status: Literal["completed", "failed"] = "completed"


class ToolUseBlock(Block):
    type: Literal["tool_use"]
    id: Name
    name: FunctionName
    input: JsonObject = {}


class ThinkingBlock(Block):
    type: Literal["thinking"]
    thinking: str


Content = Annotated[list[Block], Blocks(*READABLE, ToolResultBlock, ToolUseBlock, ThinkingBlock)]
