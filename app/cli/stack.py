"""The secrets of the stack in docker-compose.yml. Each folder is a volume, which only those who need it mount."""

import json
import os
import secrets
from pathlib import Path


def _write_if_missing(path: Path, text: str) -> str:
    """Returns what the file holds. The images run as different users, so any may read it."""
    if not path.exists():
        with (partial := path.with_suffix(".partial")).open("w") as file:
            os.fchmod(file.fileno(), 0o644)
            file.write(text + "\n")
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    return path.read_text().strip()


def make_secrets(folder: Path) -> None:
    """Make those secrets of docker-compose.yml that are missing."""
    names = "admin/key", "postgres/password", "s3/key-id", "s3/key", "ray/token"
    held = {name: _write_if_missing(folder / name, secrets.token_hex(32)) for name in names}
    credentials = [{"accessKey": held["s3/key-id"], "secretKey": held["s3/key"]}]
    identity = {"name": "wavekin", "credentials": credentials, "actions": ["Admin"]}
    _write_if_missing(folder / "s3/identities.json", json.dumps({"identities": [identity]}))
