"""Reads the JSON files that describe a checkpoint."""

from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from gateway.errors import GatewayError, field_path

Shape = TypeVar("Shape")


def read_json(path: Path, shape: type[Shape]) -> Shape:
    try:
        return TypeAdapter(shape).validate_json(path.read_text(encoding="utf-8-sig"))
    except ValidationError as error:
        mistake = error.errors()[0]
        place = ": ".join(filter(None, [str(path), field_path(mistake["loc"])]))
        raise GatewayError(f"{place}: {mistake['msg']}") from error
    except (OSError, UnicodeDecodeError) as error:
        raise GatewayError(f"cannot read {path}: {error}") from error


def read_optional_json(path: Path, shape: type[Shape]) -> Shape:
    """Read a JSON file, or return the shape's defaults if the file is absent."""
    return read_json(path, shape) if path.exists() else shape()
