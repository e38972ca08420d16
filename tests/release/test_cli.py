"""Every command and flag. Lines are parsed, and never run."""

import pytest

from tests.release.describe.cli import describe, parser
from tests.release.pins import losses, pinned_in_each

THEN = pinned_in_each("cli")


@pytest.mark.parametrize("command", THEN)
def test_a_command_takes_what_it_took(command):
    then, now = THEN[command], describe()[command.partition(" ")[2]]
    assert then.keys() <= now.keys()
    for flag, old in then.items():
        new = now[flag]
        same = {key: old[key] for key in ("values", "repeats", "default")}
        assert losses(same, new, flag) == []
        if new["choices"]:
            assert old["choices"], f"{flag} took any value"
            assert set(old["choices"]) <= set(new["choices"])
    required = [flag for flag, new in now.items() if new["required"]]
    assert [flag for flag in required if not then.get(flag, {}).get("required")] == []


@pytest.mark.parametrize(
    "line",
    [
        "serve --config m.json --host ::1 --port 0 --allow-unauthenticated --log-format json",
        "serve --model hf:owner/repo --port 65535",
        "pull --config m.json qwen",
        "models --model a.gguf",
        "moderation train a.csv b.jsonl --output o --no-encoder --held-out 0 --text-column t",
        "moderation train a.csv --output o --base b --epochs 1 --layers 1 --label-column l",
        "moderation train a.csv --output o --epochs 100 --layers 1000 --held-out 0.5",
        "moderation eval a.csv --model o --ad-label spam --held-out",
        "bench http://127.0.0.1:1/v1 http://127.0.0.1:2/v1 --model m --rounds 1 --json",
        "bench --rounds 1000 --api-key k",
    ],
)
def test_a_line_at_the_ends_of_the_ranges_is_accepted(line):
    parser().parse_args(line.split())
