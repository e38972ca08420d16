"""Labelled texts from CSV and JSON Lines files, as spreadsheets and scripts save them."""

import csv
import hashlib
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from gateway.engines.classifier.text import normalise
from gateway.errors import GatewayError
from gateway.moderation.limits import MAX_TEXT_CHARACTERS

MAX_FILE_BYTES = 256 * 2**20
HEADER_WITHIN = 20  # rows of titles and notes
LABELS = {
    **dict.fromkeys(["ad", "spam", "1", "1.0", "1.00", "true", "yes"], True),
    **dict.fromkeys(["normal", "ham", "0", "0.0", "0.00", "false", "no"], False),
}


@dataclass(frozen=True)
class Example:
    text: str
    is_ad: bool
    file: Path
    row: int

    @property
    def lot(self) -> float:
        """From 0 to 1, by the text alone, so that duplicates are never split and splits repeat."""
        digest = hashlib.sha256(self.text.casefold().encode()).digest()
        return int.from_bytes(digest[:4]) / 2**32


def read_examples(
    path: Path, text_column: str = "text", label_column: str = "label"
) -> list[Example]:
    content = _read(path)
    columns = [_key(text_column), _key(label_column)]
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json")
    examples = []
    for row, text, label in (_json_rows if is_json else _csv_rows)(path, content, columns):
        if _key(label) not in LABELS:
            known = ", ".join(LABELS)
            raise GatewayError(f"{path}, row {row}: the label {label[:40]!r} is not one of {known}")
        if len(text) > MAX_TEXT_CHARACTERS:
            raise GatewayError(
                f"{path}, row {row}: over {MAX_TEXT_CHARACTERS:,} characters of text"
            )
        if not (text := normalise(text)):
            raise GatewayError(f"{path}, row {row}: it has a label but no text")
        examples.append(Example(text, LABELS[_key(label)], path, row))
    if not examples:
        raise GatewayError(f"{path} has no rows")
    return examples


def _key(text: str) -> str:
    return normalise(text).casefold()


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise GatewayError(f"{path} is larger than the limit of {MAX_FILE_BYTES:,} bytes")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise GatewayError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise GatewayError(f"{path} is not UTF-8. Save it as CSV UTF-8 ({error})") from error


def _json_rows(path: Path, content: str, columns: list[str]) -> Iterator[tuple[int, str, str]]:
    for row, line in enumerate(io.StringIO(content, newline=None), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise GatewayError(f"{path}, row {row}: not one JSON object: {error}") from error
        fields = {_key(key): record[key] for key in record} if isinstance(record, dict) else {}
        text, label = (fields.get(column) for column in columns)
        if not isinstance(text, str | int | float) or label is None:
            raise _no_columns(f"{path}, row {row}", columns)
        yield row, str(text), str(label)


def _csv_rows(path: Path, content: str, columns: list[str]) -> Iterator[tuple[int, str, str]]:
    csv.field_size_limit(MAX_FILE_BYTES)
    delimiter, row, header = _find_header(path, content, columns)
    if repeated := [column for column in columns if header.count(column) > 1]:
        raise GatewayError(f"{path}, row {row}: two columns are named {repeated[0]!r}")
    text, label = map(header.index, columns)
    try:
        for cells in islice(_reader(content, delimiter, strict=True), row, None):
            row += 1
            if any(cell.strip() for cell in cells[len(header) :]):
                raise csv.Error(f"more cells than the header has. Quote text with {delimiter!r}")
            cells += [""] * len(header)
            # An empty row, or the header again where files were joined.
            if [_key(cells[text]), _key(cells[label])] not in (["", ""], columns):
                yield row, cells[text], cells[label]
    except csv.Error as error:
        raise GatewayError(f"{path}, at or after row {row}: {error}") from error


def _find_header(path: Path, content: str, columns: list[str]) -> tuple[str, int, list[str]]:
    for delimiter in ",;\t|":
        for row, cells in enumerate(islice(_reader(content, delimiter), HEADER_WITHIN), 1):
            if set(columns) <= set(header := [_key(cell) for cell in cells]):
                return delimiter, row, header
    raise _no_columns(f"{path}, in its first {HEADER_WITHIN} rows", columns)


def _reader(content: str, delimiter: str, *, strict: bool = False) -> Iterator[list[str]]:
    lines = io.StringIO(content, newline="")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _no_columns(place: str, columns: list[str]) -> GatewayError:
    return GatewayError(
        f"{place}: found no {columns[0]!r} with a {columns[1]!r}. "
        "It should be CSV, or a .jsonl file with one object a line. "
        "Name other columns with --text-column and --label-column"
    )
