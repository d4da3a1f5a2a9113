"""Where the help and the usage errors differ from Typer's."""

from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup


def _with_bare_flags(params: list[Any]) -> list[Any]:
    """Typer would show <bool> beside a flag, as if it took a value."""
    for param in params:
        if getattr(param, "is_flag", False):
            param.metavar = ""
    return params


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """A file in the collection's place is either a bad name, or a good one with no file after it."""
        try:
            return super().parse_args(ctx, args)
        except typer.BadParameter as error:
            faulty = error.param and error.param.name
            misplaced = faulty == "collection" or (faulty == "file" and Path(ctx.params.get("collection", "")).suffix)
            if misplaced and any(param.name == "file" for param in self.params):
                error.message = f"{error.message} The collection's name comes first, then the file.".lstrip()
            raise
