"""Secrets that come as files, as they do in containers."""

import os
from pathlib import Path

from app.errors import Invalid

_SECRETS = ("WAVEKIN_API_KEY", "WAVEKIN_DATABASE_URL", "PGPASSWORD", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


def load() -> None:
    """Set each of these variables that is unset from the file that NAME_FILE names, where libraries will find it."""
    for name in _SECRETS:
        if (path := os.environ.get(f"{name}_FILE")) and not os.environ.get(name):
            try:
                os.environ[name] = Path(path).read_text("utf-8-sig").strip()
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", "it is not UTF-8 text")
                raise Invalid("bad_setting", f"{name}_FILE names {path}, which cannot be read: {cause}.") from None
            if not os.environ[name]:
                raise Invalid("bad_setting", f"{name}_FILE names {path}, which is empty. Put the secret in it.")
