"""Options of commands that are fields of the API's own models, so that the two cannot drift apart."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

Command = Callable[..., None]


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    """The value stays text, for the model to check."""
    kinds = (field.annotation, *get_args(field.annotation))
    choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    metavar = "|".join(choices) or ("true|false" if bool in kinds else "NUMBER" if int in kinds else "TEXT")
    option = typer.Option(help=field.description, metavar=metavar, rich_help_panel="The file")
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[str | None, option]
    )


def with_options(model: type[BaseModel], *, but: str = "") -> Callable[[Command], Command]:
    """Give a command an option for each field. Those that the user sets come in its `**options`."""

    def extend(command: Command) -> Command:
        own = [one for one in inspect.signature(command).parameters.values() if one.kind != one.VAR_KEYWORD]
        more = [_parameter(name, field) for name, field in model.model_fields.items() if name != but]

        @functools.wraps(command)
        def run(**given: Any) -> None:
            command(
                **{name: value for name, value in given.items() if value is not None or name not in model.model_fields}
            )

        run.__signature__ = inspect.Signature(own + more)  # type: ignore[attr-defined]
        run.__annotations__ = {one.name: one.annotation for one in own + more}
        return run

    return extend
