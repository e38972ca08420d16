"""Rows made by rule, for harmless traits that the real rows would tie to one class."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random
from string import ascii_letters, ascii_lowercase, digits

from gateway.engines.classifier.text import WINDOW
from gateway.moderation.dataset import Example

HOSTS = [
    *("youtube.com", "youtu.be", "bilibili.com", "b23.tv", "github.com", "en.wikipedia.org"),
    *("reddit.com", "x.com", "instagram.com", "tiktok.com", "docs.google.com", "forms.gle"),
    *("mp.weixin.qq.com", "zhihu.com", "imgur.com", "open.spotify.com", "vk.com", "habr.com"),
]
GREETINGS = {"zh": ["您好，", "你好，", "大家好，"], "en": ["Hi everyone! ", "Hey, ", "Hello, "]}
FIELDS = {
    "User ID|Sender|From|user_id|发送者|QQ|用户": "{number}",
    "Nickname|Name|Sender|昵称|群名片": "{name}",
    "Sender|From|User|发送者": "{name} ({number})",
    "Time|Date|Current datetime|Sent|时间": "2026-{month:02}-{day:02} {day:02}:{minute:02}",
    "Group|Channel|Chat ID|Message ID|群号": "{number}",
    "Platform|Type|Role|Weekday|平台": "{word}",
}
CONSTANTS = ["qq", "telegram", "discord", "group", "member", "general", "Monday", "(CST)", "(UTC)"]
BOLD_A, SANS_BOLD_A, SCRIPT_A = 0x1D400, 0x1D5D4, 0x1D4D0


def varied(examples: list[Example], language: str = "") -> Iterator[Example]:
    """Give some normal rows a link, a mention, a greeting or styled letters, and some ads too."""
    chance = Random(0)
    for example in examples:
        text, draw = example.text, chance.random()
        if len(text.encode()) > WINDOW * 0.75:
            continue
        if draw < 0.03:
            text = f"@{_word(chance)} {text}"
        elif draw < (0.04 if example.is_ad else 0.09):
            text = chance.choice([f"{text} {_link(chance)}", f"{_link(chance)} {text}"])
        elif draw < 0.11 and language in GREETINGS:
            text = chance.choice(GREETINGS[language]) + text
        elif draw > (0.95 if example.is_ad else 0.992):
            text = _styled(text, chance)
        if text != example.text:
            yield replace(example, text=text)


def joined_normal(examples: list[Example]) -> list[Example]:
    """Where ads are long and normal rows short, length and commas would pass for an ad."""
    chance = Random(0)
    normal = [example for example in examples if not example.is_ad]
    joined = []
    for first in normal[::5]:
        parts = [first, *chance.choices(normal, k=chance.randint(1, 4))]
        text = "，".join(part.text for part in parts) + chance.choice("。！")
        joined.append(replace(first, text=text))
    return joined


def tables_of_numbers() -> list[str]:
    """Nearly every long number in the rows is an ad's contact, but users paste data too."""
    chance = Random(0)

    def number() -> str:
        whole = str(chance.randrange(10 ** chance.randint(1, 14)))
        return chance.choice(
            [whole, whole, f"{chance.gauss(0, 9):.7f}", f"{chance.getrandbits(64):x}"]
        )

    def table() -> str:
        separator = chance.choice([" ", ", ", " | ", " - ", ":"])
        return separator.join(number() for _ in range(chance.randint(4, 24)))[:WINDOW]

    return [table() for _ in range(200)]


def metadata(names: list[str]) -> list[str]:
    """What frameworks note beside a message: who sent it, where and when."""
    chance = Random(0)

    def note() -> str:
        values = {
            "number": chance.randrange(10 ** chance.randint(5, 18)),
            "name": chance.choice([chance.choice(names), _word(chance)]),
            "word": chance.choice(CONSTANTS),
            **{unit: chance.randint(1, 12) for unit in ("month", "day", "minute")},
        }
        fields = [
            f"{chance.choice(labels.split('|'))}: {FIELDS[labels].format(**values)}"
            for labels in chance.sample(list(FIELDS), chance.randint(1, 4))
        ]
        return chance.choice([", ", "\n"]).join(fields)

    return [note() for _ in range(500)]


def _word(chance: Random) -> str:
    return "".join(chance.choices(ascii_lowercase, k=chance.randint(4, 9)))


def _link(chance: Random) -> str:
    unknown = f"{_word(chance)}.{chance.choice(['com', 'org', 'net', 'cn', 'io', 'ru'])}"
    host = chance.choice([*HOSTS, *[unknown] * 6])
    return f"https://{host}/{''.join(chance.choices(ascii_letters + digits, k=8))}"


def _styled(text: str, chance: Random) -> str:
    first = chance.choice([BOLD_A, SANS_BOLD_A, SCRIPT_A])
    letters = ascii_letters[26:] + ascii_letters[:26]
    end = chance.choice([12, 30, len(text)])
    table = {ord(letter): first + place for place, letter in enumerate(letters)}
    return text[:end].translate(table) + text[end:]
