"""Finds each speaker and their words in a framework's own format.

A framework decides where a message's parts begin, and an end user only types inside them. So a
speaker is taken once from a part, at a place that comes before anything a user can type.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import regex

from gateway.config.clients import Client, OwnClient
from gateway.errors import invalid
from gateway.neutral.caller import end_user_id
from gateway.neutral.requests import ChatRequest, Message, TextPart
from gateway.neutral.utterances import Utterance

PATTERN_SECONDS = 0.05  # for each part. Only an operator's own pattern can be slow
MAX_QUOTES = 1024  # in one part. The rest are read as one


@dataclass(frozen=True)
class Profile:
    """Each pattern is searched for in one text part, and its `.` matches a line break too."""

    speaker: str | None = None
    """Has the group `user`, and may have `text`."""
    names_itself: tuple[str, str] | None = None
    """A header, and how its value begins."""
    words_come_first: bool = False
    """Whether the first part is what the user typed, and the others are the framework's notes.

    If not, each part has a speaker of its own.
    """
    not_own: str | None = None
    """Matches other people's words in the group `quote`, and what is not read in `document`."""
    between_quotes: str = r"\Z"
    background: str | None = None
    """Matches the whole of a call that the framework makes for itself."""
    remedy: str = "Send each end user's id in safety_identifier, or set user_headers or client."


_JSON_VALUE = r'(?:"(?:[^"\\]++|\\.)*+"|[\w.+-]++)'
PROFILES = {
    "astrbot": Profile(
        names_itself=("user-agent", "astrbot/"),
        words_come_first=True,
        speaker=r"\A<system_reminder>User ID: (?P<user>[^,\n]++), Nickname: ",
        not_own=(
            r"(?P<quote>\A(?:<Quoted Message>|<system_reminder>You are in a group chat).*+"
            r"|\nGroup name: [^\n<]*+)"
            r"|(?P<document>\A\[Related Knowledge Base Results\]:.*+"
            r"|Current datetime: [\d :-]{16} \([\w+-]{0,16}\)(?:, Weekday: [A-Za-z]{6,9})?)"
        ),
        between_quotes=r"\n(?=\[[^\n]{0,256}/\d\d:\d\d:\d\d\]: |--- END CONTEXT ---\n)",
        remedy="In AstrBot, turn on provider_settings.identifier.",
    ),
    "nonebot-llmchat": Profile(
        speaker=rf'\A\{{(?:\s*"\w+":\s*{_JSON_VALUE},)*?\s*"SenderUserId":\s*"?(?P<user>[^",}}]++)',
        not_own=r'"Message": ?"\[回复 [^"]{0,128}? 的消息 \K(?P<quote>(?:[^"\\]|\\.)*)(?=\]\\n)',
    ),
    "open-webui": Profile(
        names_itself=("x-openwebui-user-id", ""),
        not_own=(
            r"(?P<document>\A### Task:\nRespond to the user query using the provided context"
            r"(?>.*?<context>\s*+<source)(?>.*?</source>\s*+</context>))"
        ),
        background=(
            r"### Task:\n(?:Generate|Predict|Suggest|Analyze|You are an autocompletion) "
            r"(?>.*?<chat_history>).*(?:</chat_history>|</text>\s*+#### Output:)\s*+"
        ),
        remedy="Start Open WebUI with ENABLE_FORWARD_USER_INFO_HEADERS=true.",
    ),
}
NO_PROFILE = Profile()


def profile_for(
    of_key: Client | None, headers: Mapping[str, str], of_all: Client | None
) -> Profile:
    """A key's `client` comes first, then a framework that names itself, then the server's."""
    client = of_key or _recognised(headers) or of_all
    if isinstance(client, OwnClient):
        return Profile(client.pattern, remedy="The pattern of its client matches no message.")
    return PROFILES[client] if client else NO_PROFILE


def _recognised(headers: Mapping[str, str]) -> str | None:
    for name, profile in PROFILES.items():
        if profile.names_itself:
            header, start = profile.names_itself
            if header in headers and headers[header].lower().startswith(start):
                return name
    return None


def user_in_headers(headers: Mapping[str, str], names: list[str]) -> str:
    value = next(filter(None, (headers.get(name.lower(), "").strip() for name in names)), "")
    return end_user_id(value.encode("latin-1").decode(errors="replace"))


def asker(profile: Profile, request: ChatRequest) -> str:
    """Return the speaker of the newest words, or "" if the framework does not name them."""
    if not profile.speaker:
        return ""
    for message in _since_last_answer(request.messages):
        parts = _parts(message)
        try:
            for part in parts[1:] if profile.words_come_first else parts[-1:]:
                if found := _search(profile.speaker, message, part):
                    return _user(found)
        except TimeoutError:
            cause = "The client's pattern takes too long over this text"
            raise invalid(message.param, cause) from None
        if not profile.words_come_first:  # AstrBot adds user messages of its own to a tool loop
            break
    return ""


def _since_last_answer(messages: list[Message]) -> Iterator[Message]:
    """Yield the newest user messages first. A call to a tool is no answer."""
    has_begun = False
    for message in reversed(messages):
        if message.role == "user" and message.content:
            has_begun = True
            yield message
        elif has_begun and message.role == "assistant" and not message.tool_calls:
            return


def is_background_call(profile: Profile, request: ChatRequest) -> bool:
    said = [message for message in request.messages if message.role != "system"]
    if not profile.background or len(said) != 1:
        return False
    return bool(_compiled(profile.background).fullmatch(said[0].content))


def utterances(profile: Profile, message: Message) -> Iterator[Utterance]:
    """Yield what people wrote in a user message. A retrieved document is no one's."""
    parts = _parts(message)
    speakers = [_speaker(profile, message, part, is_first=part is parts[0]) for part in parts]
    if profile.words_come_first:
        speakers = [next(filter(None, speakers), None)] * len(parts)
    for part, speaker in zip(parts, speakers, strict=True):
        param = f"{message.param}.content" + (f"[{part.index}]" if message.parts else "")
        is_typed = profile.words_come_first and part is parts[0]
        text = message.content[part.start : part.end]
        own, position = [], 0
        not_own = None if is_typed else profile.not_own
        for found in _compiled(not_own).finditer(text) if not_own else ():
            own.append(text[position : found.start()])
            position = found.end()
            if found.lastgroup == "quote":
                yield from _quotes(profile, message, param, part.start + found.start(), found[0])
        texts = ["".join([*own, text[position:]])]
        if speaker and "text" in speaker.re.groupindex and speaker["text"]:
            start, end = speaker.span("text")
            texts = [speaker["text"], f"{text[:start]} {text[end:]}"]
        if read := tuple(each for each in texts if each.strip()):
            author = _user(speaker) if speaker else ""
            yield Utterance(message, part.start, part.end, param, author, read)


def _quotes(
    profile: Profile, message: Message, param: str, start: int, text: str
) -> Iterator[Utterance]:
    """Yield each quoted message. A nickname is no id, and anyone can type a line that has one."""
    breaks = [found.start() for found in _compiled(profile.between_quotes).finditer(text)]
    for first, last in pairwise([0, *breaks[:MAX_QUOTES], len(text)]):
        if text[first:last].strip():
            yield Utterance(
                message, start + first, start + last, param, None, (text[first:last].strip(),)
            )


def _parts(message: Message) -> list[TextPart]:
    return message.parts or [TextPart(0, 0, len(message.content))]


def _speaker(
    profile: Profile, message: Message, part: TextPart, *, is_first: bool
) -> regex.Match[str] | None:
    if not profile.speaker or (profile.words_come_first and is_first):
        return None
    try:
        return _search(profile.speaker, message, part)
    except TimeoutError:  # an old message must not lock its conversation
        return None


def _search(pattern: str, message: Message, part: TextPart) -> regex.Match[str] | None:
    text = message.content[part.start : part.end]
    return _compiled(pattern).search(text, timeout=PATTERN_SECONDS, concurrent=True)


def _user(speaker: regex.Match[str]) -> str:
    return end_user_id((speaker["user"] or "").strip())


@lru_cache(256)
def _compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.DOTALL)
