"""The normalisation of format 3: it marks each disguise, and cuts links and mentions short.

Stored weights depend on it: a change here needs a new format.
"""

import regex

from gateway.engines.classifier.disguises import undisguise

DISGUISE = "¤"

_STYLED = (
    r"[\U0001d400-\U0001d433\U0001d468-\U0001d6a3\U0001f130-\U0001f189\u24b6-\u24e9\u1d00-\u1d22]"
    r"|[\U0001d434-\U0001d467]{4}"  # italics, of which formulas have shorter runs
    r"|[\p{Latin}\p{Han}][\u0331-\u0338\u200b\u2060-\u2063\ufeff]"  # underlined, or broken up
    r"|\p{Latin}\p{Cyrillic}|\p{Cyrillic}\p{Latin}"
)
_REST_OF_WORD = r"[\p{Latin}\p{Cyrillic}\p{M}\p{Cf}\d\U0001d400-\U0001d7ff]"
_DISGUISED_WORD = regex.compile(rf"(?:{_STYLED})(?:{_STYLED}|{_REST_OF_WORD})*+")
_LINK = regex.compile(
    r"(?V1i)(?:https?://(?:www\.)?|www\.)(?P<host>[a-z0-9.-]++)[[!-~]--[,()<>]]*+"
    r"|(?<![a-z0-9.-])(?P<host>[a-z0-9-]++(?:\.[a-z][a-z0-9-]*+)++)/[[!-~]--[,()<>]]*+"
    r"|(?<![a-z0-9.@-])(?P<host>(?:[a-z0-9-]++\.){1,4}(?:com|net|org|cn|io|me|ru|xyz|top|cc|vip))"
    r"(?![a-z0-9])"
)
_NUMBER_MENTION = regex.compile(r"(?<![a-zA-Z0-9])@\d++(?![a-zA-Z])")
_HANDLE = regex.compile(r"(?<![a-zA-Z0-9])@[a-zA-Z0-9_]++")
_HOST_OR_MENTION = regex.compile(r"(?<![a-z0-9.-])[a-z0-9.-]++/|@")
_WORD = regex.compile(r"[\p{L}\p{N}\p{So}]")


def with_evidence(text: str) -> str:
    """Return the undisguised text, or nothing if it has only links and mentions."""
    marked = _DISGUISED_WORD.sub(rf"\g<0>{DISGUISE}", text.replace(DISGUISE, " "))
    plain = _LINK.sub(lambda link: f" {link['host'].lower()}/ ", undisguise(marked))
    plain = " ".join(_HANDLE.sub("@", _NUMBER_MENTION.sub(" ", plain)).split())
    rest = _HOST_OR_MENTION.sub("", plain)
    return plain if rest == plain or _WORD.search(rest) else ""


def has_disguise(text: str) -> bool:
    return bool(_DISGUISED_WORD.search(text))
