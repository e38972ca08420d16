"""Labelled texts in CSV and JSON Lines files, as spreadsheets and scripts save them."""

import csv
import hashlib
import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from gateway.engines.classifier.text import normalise
from gateway.errors import GatewayError
from gateway.moderation.reading import MAX_TEXT_CHARACTERS

MAX_FILE_BYTES = 256 * 2**20
HEADER_WITHIN = 20  # rows of titles and notes
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")

CLASS_NAMES = {
    **dict.fromkeys(["ad", "spam", "广告", "廣告"], True),
    **dict.fromkeys(["normal", "ham", "正常"], False),
}
TRUTH_VALUES = {
    **dict.fromkeys(["1", "1.0", "1.00", "true", "yes"], True),
    **dict.fromkeys(["0", "0.0", "0.00", "false", "no"], False),
}
LABELS = CLASS_NAMES | TRUTH_VALUES

# A spreadsheet runs such a cell unless an apostrophe comes first. Apostrophes that the text
# already has there get one more, so that the reader can always take exactly one away.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|[\s\x00]*[=+\-@＝＋－＠])")
_QUOTE_FIX = 'Put quotes around the whole text and double each one inside it, as in "a ""b"" c"'


@dataclass(frozen=True)
class Layout:
    """How to read a file, and how its reader's options are spelled in an error."""

    text_column: str = "text"
    label_column: str = "label"
    encoding: str = "utf-8"
    by_flags: bool = True
    """Whether the options are a command's flags. If not, they are a route's parameters."""

    @property
    def columns(self) -> list[str]:
        return [_key(self.text_column), _key(self.label_column)]

    def option(self, name: str) -> str:
        return f"--{name.replace('_', '-')}" if self.by_flags else f"?{name}="


@dataclass(frozen=True)
class Example:
    text: str
    """The text as the file has it. Each stage of a classifier normalises it in its own way."""
    is_ad: bool
    file: str
    row: int

    @cached_property
    def lot(self) -> float:
        """A hash of the text from 0 to 1, so that splits repeat and never separate duplicates."""
        digest = hashlib.sha256(_key(self.text).encode()).digest()
        return int.from_bytes(digest[:4]) / 2**32


@dataclass(frozen=True)
class Dataset:
    examples: list[Example]
    skipped: int
    """The number of rows that had a label, and no visible text."""


def read_label(word: str) -> bool | None:
    """Return whether the word means an ad, or None if it is not a label."""
    return LABELS.get(_key(word))


def read_examples(
    path: Path, text_column: str = "text", label_column: str = "label", encoding: str = "utf-8"
) -> Dataset:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise GatewayError(f"{path}: {error.strerror}") from error
    layout = Layout(text_column, label_column, encoding)
    return parse_examples(data, str(path), layout, is_json=path.suffix.lower() in JSON_SUFFIXES)


def parse_examples(data: bytes, name: str, layout: Layout, *, is_json: bool) -> Dataset:
    """Parse a file of labelled texts. `name` identifies the file in examples and errors."""
    if len(data) > MAX_FILE_BYTES:
        raise GatewayError(f"{name} is larger than the limit of {MAX_FILE_BYTES:,} bytes")
    content = _decode(data, name, layout)
    examples, skipped = [], 0
    read_rows = _json_rows if is_json else _csv_rows
    for row, text, label in read_rows(name, content, layout):
        place, is_ad = f"{name}, row {row}", read_label(label)
        if is_ad is None:
            known = ", ".join(LABELS)
            raise GatewayError(f"{place}: the label {label[:40]!r} is not one of {known}")
        if len(text) > MAX_TEXT_CHARACTERS:
            raise GatewayError(f"{place}: over {MAX_TEXT_CHARACTERS:,} characters of text")
        if normalise(text):
            examples.append(Example(text, is_ad, name, row))
        else:
            skipped += 1
    if not examples:
        raise GatewayError(f"{name} has no rows with text")
    return Dataset(examples, skipped)


def as_plain_cell(text: str) -> str:
    """Keep a spreadsheet from running the text as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def write_examples(rows: Iterable[tuple[str, bool]], *, is_json: bool) -> bytes:
    """Encode (text, is_ad) rows as a file that `parse_examples` reads back exactly."""
    labelled = [(text, "ad" if is_ad else "normal") for text, is_ad in rows]
    if is_json:
        records = [{"text": text, "label": label} for text, label in labelled]
        content = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    else:
        table = [["text", "label"]]
        table += [[as_plain_cell(text), label] for text, label in labelled]
        content = "\ufeff" + _all_quoted(table, ",")  # without the mark, Excel garbles Chinese
    return content.encode(errors="surrogatepass")


def _key(text: str) -> str:
    return normalise(text).casefold()


def _decode(data: bytes, name: str, layout: Layout) -> str:
    encoding, option = layout.encoding, layout.option("encoding")
    advice = f"Name its encoding with {option}, such as gbk or utf-16, or save it as CSV UTF-8"
    try:
        content = data.decode(encoding, "surrogatepass").removeprefix("\ufeff")
    except UnicodeError as error:
        raise GatewayError(f"{name} is not {encoding.upper()}. {advice} ({error})") from error
    except (LookupError, ValueError) as error:
        message = f"{encoding!r} is not a text encoding. {option} takes one such as utf-8 or gbk"
        raise GatewayError(message) from error
    if re.match(r"\s*[^\r\n]*\x00", content[:1000]):  # UTF-16 with no mark can be valid UTF-8
        raise GatewayError(
            f"{name} is not {encoding.upper()}: its first line has zero bytes, as UTF-16 does. "
            f"Name its encoding with {option}, such as utf-16-le or utf-16-be"
        )
    return content


def _json_rows(name: str, content: str, layout: Layout) -> Iterator[tuple[int, str, str]]:
    columns = layout.columns
    for row, line in enumerate(io.StringIO(content, newline=None), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise GatewayError(f"{name}, row {row}: not one JSON object: {error}") from error
        fields = {_key(key): record[key] for key in record} if isinstance(record, dict) else {}
        text, label = (fields.get(column) for column in columns)
        if text is None and columns[0] in fields:  # an empty cell, as pandas writes it
            text = ""
        if not isinstance(text, str | int | float) or label is None:
            raise _no_columns(f"{name}, row {row}", layout)
        yield row, str(text), str(label)


@dataclass(frozen=True)
class _Record:
    row: int
    cells: list[str]
    lines: list[str]
    """The lines of the file that it was read from."""


def _csv_rows(name: str, content: str, layout: Layout) -> Iterator[tuple[int, str, str]]:
    columns = layout.columns
    csv.field_size_limit(MAX_FILE_BYTES)
    lines = io.StringIO(content, newline="").readlines()
    delimiter, header_row, header = _find_header(name, lines, layout)
    if repeated := [column for column in columns if header.count(column) > 1]:
        raise GatewayError(f"{name}, row {header_row}: two columns are named {repeated[0]!r}")
    text_at, label_at = map(header.index, columns)
    records = list(islice(_records(name, lines, delimiter), header_row, None))
    # "Well, no" ends in a label only in a file that is labelled with such words.
    used = {_key(each.cells[label_at]) for each in records if label_at < len(each.cells)}
    labels = CLASS_NAMES if used.isdisjoint(TRUTH_VALUES) else LABELS
    for record in records:
        place = f"{name}, row {record.row}"
        if _is_merged(record, delimiter, label_at, len(header), labels):
            raise GatewayError(
                f"{place}: a stray quote joins {len(record.lines)} lines that look like rows into "
                f"one. {_QUOTE_FIX}. If they are one text, put quotes around every cell of the row"
            )
        if any(cell.strip() for cell in record.cells[len(header) :]):
            message = f"{place}: more cells than the header has. Quote text with {delimiter!r}"
            raise GatewayError(message)
        cells = record.cells + [""] * len(header)
        text, label = cells[text_at], cells[label_at]
        if [_key(text), _key(label)] in (["", ""], columns):
            continue  # an empty row, or the header again where files were joined
        yield record.row, text.removeprefix("'") if _FORMULA.match(text) else text, label


def _find_header(name: str, lines: list[str], layout: Layout) -> tuple[str, int, list[str]]:
    for delimiter in ",;\t|":
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        for row, cells in enumerate(islice(reader, HEADER_WITHIN), 1):
            header = [_key(cell) for cell in cells]
            if set(layout.columns) <= set(header):
                return delimiter, row, header
    raise _no_columns(f"{name}, in its first {HEADER_WITHIN} rows", layout)


def _records(name: str, lines: list[str], delimiter: str) -> Iterator[_Record]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    row = start = 0
    try:
        for row, cells in enumerate(reader, 1):
            yield _Record(row, cells, lines[start : reader.line_num])
            start = reader.line_num
    except csv.Error as error:
        message = f"{name}, row {row + 1}: a stray quote ({error}). {_QUOTE_FIX}"
        raise GatewayError(message) from error


def _is_merged(
    record: _Record, delimiter: str, label_at: int, width: int, labels: dict[str, bool]
) -> bool:
    """Detect rows joined by a stray quote: both the first and the last line have a label."""
    if len(record.lines) == 1:
        return False
    if _all_quoted([record.cells], delimiter).strip() == "".join(record.lines).strip():
        return False  # whoever quoted even the label meant it

    def has_label(line: str) -> bool:
        cells = line.split(delimiter)
        from_the_end = len(cells) - width + label_at  # its place if the text holds delimiters
        places = [at for at in (label_at, from_the_end) if 0 <= at < len(cells)]
        return len(cells) > 1 and any(_key(cells[at]) in labels for at in places)

    return has_label(record.lines[0]) and has_label(record.lines[-1])


def _all_quoted(table: list[list[str]], delimiter: str) -> str:
    file = io.StringIO(newline="")
    csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows(table)
    return file.getvalue()


def _no_columns(place: str, layout: Layout) -> GatewayError:
    (text, label), option = layout.columns, layout.option
    as_json = "a .jsonl file" if layout.by_flags else "?format=jsonl"
    return GatewayError(
        f"{place}: found no {text!r} with a {label!r}. "
        f"It should be CSV, or {as_json} with one object a line. Name other columns with "
        f"{option('text_column')} and {option('label_column')}, or check {option('encoding')}"
    )
