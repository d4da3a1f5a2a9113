"""The one family of errors that reach users. Each has a stable code and a message that names the cause."""

import errno
import unicodedata

_HARMLESS = "\u200c\u200d"  # the joiners, which Persian, Indic scripts and emoji need


class WavekinError(Exception):
    status = 500

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.code, self.message), vars(self)


class Malformed(WavekinError):
    status = 400


class Unauthorized(WavekinError):
    status = 401


class Forbidden(WavekinError):
    status = 403


class NotFound(WavekinError):
    status = 404


class Conflict(WavekinError):
    status = 409


class TooLarge(WavekinError):
    status = 413


class Invalid(WavekinError):
    status = 422


class Unavailable(WavekinError):
    status = 503


class TimedOut(WavekinError):
    status = 504


def disk_full() -> Unavailable:
    return Unavailable("disk_full", "The server's disk is full, and nothing was stored. Make room, and try again.")


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def quoted(text: object) -> str:
    """Users' text as it goes into a message: escaped, and cut short."""
    shown = repr(text)
    return shown if len(shown) <= 80 else shown[:77] + "..."


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def printable(text: str) -> str:
    """With escapes in place of whatever could move the cursor, recolour the terminal or reorder the line."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or char in _HARMLESS or unicodedata.category(char) == "Zs" else ascii(char)[1:-1]
        for char in text
    )
