"""A process's log. Each line bears the tags of the request or job that it was written for."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pythonjsonlogger.json import JsonFormatter

from app.config import Config
from app.errors import printable

_tags = ContextVar[dict[str, Any] | None]("tags", default=None)


@contextmanager
def tagged(**tags: Any) -> Iterator[None]:
    token = _tags.set(tags)
    try:
        yield
    finally:
        _tags.reset(token)


def note(**tags: Any) -> None:
    """Add to the tags of the request or job under way, from any of its threads."""
    if (held := _tags.get()) is not None:
        held.update(tags)


def request_id() -> str | None:
    return (_tags.get() or {}).get("request_id")


def _add_tags(record: logging.LogRecord) -> bool:
    vars(record).update(_tags.get() or {})
    return True


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        tags = "".join(f" {name}={value}" for name, value in (_tags.get() or {}).items() if value is not None)
        return printable(f"{self.formatTime(record)} {record.levelname} {record.message}{tags}")


def start(config: Config) -> None:
    handler = logging.StreamHandler()
    if config.log_format == "text" or (config.log_format is None and sys.stderr.isatty()):
        handler.setFormatter(_Text())
    else:
        names = {"levelname": "level", "name": "logger", "process": "pid"}
        handler.setFormatter(JsonFormatter([*names, "message"], rename_fields=names, timestamp="time"))
        handler.addFilter(_add_tags)
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("wavekin").setLevel(config.log_level.upper())
