"""Options of commands that are fields of the API's own models, so that the two cannot drift apart."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from app.errors import WavekinError
from app.formats.options import Reading

Command = Callable[..., None]


def flag(field: str) -> str:
    return "--" + field.replace("_", "-")


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    """The value stays text, for the model to check."""
    kinds = (field.annotation, *get_args(field.annotation))
    choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    choices = choices or ["true", "false"] * (bool in kinds)
    option = typer.Option(
        flag(name),
        help=(field.description or "") + (f" One of: {' '.join(choices)}" if choices else ""),
        metavar="N" if int in kinds else "TEXT",
        rich_help_panel="How to read the file, if the guess is wrong" if name in Reading.model_fields else "Storing it",
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[str | None, option]
    )


def _check(model: type[BaseModel], options: dict[str, Any]) -> None:
    try:
        model(**options)
    except ValidationError as error:
        for fault in error.errors():
            if fault["type"] != "missing":  # the command adds those itself
                cause = fault["msg"].removeprefix("Value error, ")
                raise typer.BadParameter(f"{cause}.", param_hint=" ".join(map(flag, map(str, fault["loc"])))) from None


def _with_flags(error: WavekinError, fields: list[str]) -> WavekinError:
    """The API's messages name options as a URL or JSON has them."""
    mentioned = {name for found in re.findall(r'(\w+_\w+)|[Ss]et (\w+)|"(\w+)":', error.message) for name in found}
    named = [flag(name) for name in fields if name in mentioned]
    return type(error)(error.code, f"{error.message} (As a flag: {', '.join(named)}.)") if named else error


def with_options(model: type[BaseModel], *, but: str = "") -> Callable[[Command], Command]:
    """Give a command an option for each field. Those that the user sets come in its `**options`."""

    def extend(command: Command) -> Command:
        own = [one for one in inspect.signature(command).parameters.values() if one.kind != one.VAR_KEYWORD]
        fields = [name for name in model.model_fields if name != but]
        more = [_parameter(name, model.model_fields[name]) for name in fields]

        @functools.wraps(command)
        def run(**given: Any) -> None:
            options = {name: value for name in fields if (value := given.pop(name)) is not None}
            _check(model, options)
            try:
                command(**given, **options)
            except WavekinError as error:
                raise _with_flags(error, fields) from None

        run.__signature__ = inspect.Signature(own + more)  # type: ignore[attr-defined]
        run.__annotations__ = {one.name: one.annotation for one in own + more}
        return run

    return extend
