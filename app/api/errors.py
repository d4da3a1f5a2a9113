"""The one place where errors become HTTP."""

import logging
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from app import logs
from app.api.responses import json_reply
from app.errors import Invalid, WavekinError, disk_full, is_disk_full, quoted

CLIENT_GONE = 499
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}

logger = logging.getLogger("wavekin.api")


def _is_branch(step: object) -> bool:
    """Whether a step of a fault's location names one form of a union, and no part of the request."""
    return str(step).startswith("list[") and str(step).endswith("]")


def invalid(faults: Sequence[Any]) -> Invalid:
    """Name the first fault. Where a value fits neither form of a union, the form that got further says why."""
    first = faults[0]
    if branch := next((at for at, step in enumerate(first["loc"]) if _is_branch(step)), None):
        rivals = [fault for fault in faults if fault["loc"][:branch] == first["loc"][:branch]]
        first = max(rivals, key=lambda fault: (fault["loc"][branch + 1 : branch + 2], len(fault["loc"])))
    if first["type"] == "json_invalid":
        return Invalid("bad_json", f"The body is not JSON: {first['ctx']['error']}.")
    steps = [step for step in first["loc"] if not _is_branch(step) and step != "constrained-int"]
    where = (
        "".join(f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in steps).removeprefix(".") or "body"
    )
    if first["type"] == "extra_forbidden":
        return Invalid("unknown_field", f"{quoted(where)} is not a field of this request. Check its spelling.")
    got = f", but got {quoted(first['input'])}" if isinstance(first["input"], str | int | float) else ""
    return Invalid("invalid_request", f"{where}: {first['msg'].removeprefix('Value error, ')}{got}.")


def error_reply(error: Exception) -> Response:
    if isinstance(error, ClientDisconnect):
        return Response(status_code=CLIENT_GONE)  # which nobody is left to read
    if isinstance(error, ValidationError | RequestValidationError):
        error = invalid(error.errors())
    if is_disk_full(error):
        error = disk_full()
    if isinstance(error, WavekinError):
        status, code, message, headers = error.status, error.code, error.message, _HEADERS.get(error.status)
    elif isinstance(error, HTTPException):
        status, headers = error.status_code, dict(error.headers or {})
        code, message = HTTPStatus(status).name.lower(), f"{error.detail}. The routes are listed at /docs."
    else:
        logger.error("A request failed", exc_info=error)
        status, code, message, headers = 500, "internal_error", "The server failed. Its log has the cause.", None
    logs.note(code=code)
    return json_reply({"error": {"code": code, "message": message.encode(errors="replace").decode()}}, status, headers)
