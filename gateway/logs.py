"""The log of the server and of its workers, which inherit its format through the environment."""

import json
import logging
import os
import traceback
from datetime import UTC, datetime

FORMAT_VARIABLE = "GATEWAY_LOG_FORMAT"


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "message": super().format(record)}
        return json.dumps(line | getattr(record, "fields", {}))


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = getattr(record, "fields", {}).items()
        pairs = "".join(f" {name}={json.dumps(value)}" for name, value in fields)
        return f"{self.formatTime(record)} {record.levelname} {super().format(record)}{pairs}"


def is_json() -> bool:
    return os.environ.get(FORMAT_VARIABLE) == "json"


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if is_json() else _TextFormatter())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    for name in ("gateway", "uvicorn"):  # HTTP clients would log the URLs of users' images
        logging.getLogger(name).setLevel(logging.INFO)


def without_message(error: BaseException) -> str:
    """Format an exception's type and stack, but not its message, which could quote a prompt."""
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"
