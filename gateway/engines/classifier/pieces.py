"""Takes a message apart by its structure, so that no wrapper dilutes the words inside it.

No wrapper is known here and none is trusted, since a spammer can type any of them.
"""

import html
import json
from collections.abc import Iterator
from itertools import groupby

import regex

MAX_DEPTH = 8  # of text that is escaped within escaped text. What lies deeper is read as it is
MAX_PIECES = 256  # and as many blocks of each. The shortest of the rest are read as one
FEW_LINES = 6  # each line of such a text is a block. In a longer one, lines say too little
SHORT_BYTES = 24  # a key or a label, which says nothing by itself

# Every repeat is possessive or bounded, so a search takes linear time.
_STRING = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'"""
_ITEM = rf"(?:{_STRING}|[\w.+-]{{1,40}}+)\s*+(?=[,:\]}}])"
_JSON = rf"[\[{{]\s*+(?=[\"']){_ITEM}(?:\s*+[,:\[\]{{}}]|\s*+{_ITEM})*+"
_TAG = r"<(?P<closes>/?)(?P<name>[\p{L}_][\w:.-]{0,63}+)(?P<attributes>[\s/][^<>]*+)?>"
_MARKUP = regex.compile(rf"(?P<json>{_JSON})|{_TAG}", regex.DOTALL)
_CLOSING_TAG = regex.compile(r"</([\p{L}_][\w:.-]{0,63}+)")
_JSON_STRING = regex.compile(rf"(?P<string>{_STRING})(?P<is_key>\s*+:)?", regex.DOTALL)
_JSON_WORD = regex.compile(r"(?<![\w.+-])\p{L}[\w.+-]*+")
_ATTRIBUTE = regex.compile(r"""(?<![\w:.-])([\w:.-]++)=(?:"([^"]*+)"|'([^']*+)')""")
_CDATA = regex.compile(r"<!\[CDATA\[|\]\]>")
_UNICODE_ESCAPES = regex.compile(r"(?:(?<!\\)\\++u[0-9a-fA-F]{4})++")
_ESCAPE = regex.compile(r"(?:\\u[0-9a-fA-F]{4})++|\\(?P<sign>[^u])", regex.DOTALL)
_ESCAPED = {"n": "\n", "r": "\n", "t": "\t", "b": " ", "f": " "}
_ADDRESSEE = regex.compile(r"@\S{1,64}+ ++(?=\S)")
_LETTER = regex.compile(r"[\p{L}\p{So}]")
# A hash, a UUID, a time or a field's constant.
_IDENTIFIER = regex.compile(r"[0-9a-fA-F-]{16,}+|[\d:.+TZ -]++|[A-Za-z_-]{1,16}+")

_LABEL = r"[^\s:：,，.。!！?？][^\n:：,，.。!！?？]{0,47}+(?:: |：|:$)"
_BRACKET = (
    r"(?:\[[^\n\[\]]{1,256}+\]|\([^\n()]{1,256}+\)|【[^\n【】]{1,256}+】|<[^\n<>]{1,256}+>) ?"
)
# Who spoke or when, before their words: `[Ann/12:00:00]: `, `12:00 Ann: `, `Ann (5511230098): `.
_HEADER = (
    rf"(?:[^\n\[(【<:：]{{0,48}}+(?:{_BRACKET})++[^\n:：,，.。!！?？]{{0,48}}+(?:: |：|:$))"
    rf"|(?:[\d /-]{{0,12}}\d:\d\d[\d:]{{0,3}} {_LABEL})"
    rf"|(?=[\[(【<][^\n\]】>]{{0,64}}(?:\d:\d\d|\d{{5}}))(?:{_BRACKET})++"
    r"|(?:\[[^\n\[\]]{1,256}+\] )++"
)
_NEXT_FIELD = r"(?<=[,;|] |\()(?P<label>[\p{L}_]{1,24}+: )|(?<=[ ;|(])(?P<label>[A-Za-z_]{2,24}+=)"
_QUOTED = regex.compile(r"""(?|"([^"\n]*+)"|“([^“”]*+)”|「([^「」]*+)」|[=:] ?'([^'\n]*+)')""")
_BREAK_IN_LINE = regex.compile(rf"\A(?P<label>{_HEADER})|{_NEXT_FIELD}")
_BREAK = regex.compile(
    rf"^(?:[ \t]*+(?:[-=*_~`]{{3,}}+[ \w]{{0,32}}+[-=*_~`]*+)?$"  # a blank line, a rule or a fence
    rf"|(?P<label>\#{{1,6}} [^\n]*+|{_BRACKET}$|{_HEADER}|{_LABEL}))"
    rf"|{_NEXT_FIELD}",
    regex.MULTILINE,
)


def pieces(text: str) -> list[str]:
    """Return the texts inside a message's JSON and tags, and those around them.

    A message that has no such markup is its own one piece.
    """
    found = list(_unwrapped(text, MAX_DEPTH))
    if found == [text]:
        return found
    found = [part for piece in found for part in _without_addressee(piece)]
    return _limited([*filter(_has_words, found), *_rejoined(found)])


def blocks(piece: str) -> list[str]:
    """Return a piece's paragraphs, fields and quotations, or nothing if it has one alone.

    People write these too, so they are read as well as the piece, and not in its place.
    """
    stretches = (_BREAK if "\n" in piece else _BREAK_IN_LINE).split(piece)
    labels = [each for each in stretches[1::2] if each and not _is_short(each)]
    found = [each.strip() for each in [*stretches[::2], *labels]]
    if 0 < piece.count("\n") < FEW_LINES:
        found += [line.strip() for each in found for line in each.split("\n")]
    found += [each for each in _QUOTED.findall(piece) if not _is_short(each)]
    return _limited([each for each in found if _has_words(each) and each != piece.strip()])


def pieces_and_blocks(text: str) -> list[str]:
    return [each for piece in pieces(text) for each in (piece, *blocks(piece))]


def _unwrapped(text: str, depth: int) -> Iterator[str]:
    inside = _inside_markup(text) if depth else None
    if inside is None:
        yield _UNICODE_ESCAPES.sub(_characters, text) if "\\u" in text else text
        return
    for each in filter(None, map(str.strip, inside)):
        yield from _unwrapped(each, depth - 1)


def _without_addressee(piece: str) -> list[str]:
    """Split off the `@bot` that a framework puts before the words."""
    if not (mention := _ADDRESSEE.match(piece)):
        return [piece]
    words = piece[mention.end() :]
    return [words] if _is_short(mention[0]) else [mention[0], words]


def _inside_markup(text: str) -> list[str] | None:
    """Return the strings of any JSON, and the text of each element. None if there is neither."""
    closed = set(_CLOSING_TAG.findall(text))
    elements: list[list[str]] = [[]]  # those that are open, each with its own text
    inside: list[str] = []
    position = 0

    def take_text(end: int) -> None:
        between = text[position:end]
        if between.strip():
            is_escaped = len(elements) > 1
            elements[-1].append(html.unescape(_CDATA.sub("", between)) if is_escaped else between)

    for markup in _MARKUP.finditer(text):
        take_text(markup.start())
        position = markup.end()
        inside += _strings(markup["json"]) if markup["json"] else _in_tag(markup)
        if markup["closes"] and len(elements) > 1:
            inside.append("\n\n".join(elements.pop()))
        elif markup["name"] in closed and not markup["closes"]:
            elements.append([])
    if not position:
        return None
    take_text(len(text))
    return [*inside, *("\n\n".join(each) for each in elements)]


def _strings(json_text: str) -> Iterator[str]:
    for found in _JSON_STRING.finditer(json_text):
        string = _ESCAPE.sub(_unescaped, found["string"][1:-1])
        if not (found["is_key"] and _is_name(string)):
            yield string
    unquoted = _JSON_WORD.findall(_JSON_STRING.sub(" ", json_text))
    yield " ".join(
        word for word in unquoted if word.lower() not in ("true", "false", "null", "none")
    )


def _in_tag(tag: regex.Match[str]) -> Iterator[str]:
    """Yield a tag's values, and whatever in it is more than a name."""
    attributes = tag["attributes"] or ""
    words = tag["name"] + _ATTRIBUTE.sub("", attributes).rstrip("/ ")
    found = _ATTRIBUTE.findall(attributes)
    yield from (each for each in [words, *(name for name, _, _ in found)] if not _is_name(each))
    yield from (html.unescape(double or single) for _, double, single in found)


def _unescaped(escape: regex.Match[str]) -> str:
    return _ESCAPED.get(sign, sign) if (sign := escape["sign"]) else _characters(escape)


def _characters(escapes: regex.Match[str]) -> str:
    decoded: str = json.loads('"' + regex.sub(r"\\+", r"\\", escapes[0]) + '"')
    return decoded.encode(errors="replace").decode()  # half of a pair is no character


def _rejoined(found: list[str]) -> Iterator[str]:
    """Join each run of three or more short pieces, which may be one ad that markup has cut up."""
    worded = (each for each in found if _LETTER.search(each) and not _is_time(each))
    for is_short, run in groupby(worded, _is_short):
        if is_short and len(fragments := list(run)) >= 3:
            yield " ".join(fragments)


def _limited(found: list[str]) -> list[str]:
    distinct = list(dict.fromkeys(found))
    if len(distinct) <= MAX_PIECES:
        return distinct
    longest = set(sorted(distinct, key=len)[1 - MAX_PIECES :])
    rest = " ".join(each for each in distinct if each not in longest)
    return [*(each for each in distinct if each in longest), rest]


def _has_words(text: str) -> bool:
    return bool(_LETTER.search(text)) and not _IDENTIFIER.fullmatch(text)


def _is_time(text: str) -> bool:
    return text[0].isdigit() and bool(_IDENTIFIER.fullmatch(text))


def _is_name(text: str) -> bool:
    most = SHORT_BYTES if text.isascii() else SHORT_BYTES // 2
    return len(text.encode()) <= most and " " not in text


def _is_short(text: str) -> bool:
    return len(text.encode()) <= SHORT_BYTES
