"""Records that each hold a whole series in lists, as JSON Lines and Parquet can."""

from collections.abc import Sequence

from app.formats import vocabulary
from app.formats.grid import key_of
from app.formats.roles import Roles, first_named
from app.formats.source import Source, bad_file


def roles_of(
    source: Source, names: Sequence[str], lists: Sequence[int], numeric: Sequence[int]
) -> tuple[Roles, list[int]]:
    """`numeric` are those of the `lists` that hold numbers. The second result is the start and the interval, if any."""
    roles, keys = Roles.given(names, source.options), [key_of(name) for name in names]
    plain = [at for at in range(len(names)) if at not in lists]
    if roles.times is None:
        roles.times = first_named(keys, roles.free(lists), ["timestamps", *vocabulary.TIMES])
    if roles.values is None:
        numeric = roles.free(numeric)
        named = first_named(keys, numeric, ["values", "value", "target", "series", "data"])
        roles.values = named or numeric
    if not roles.values or not {*roles.values, *roles.times} <= {*lists}:
        raise bad_file("value_columns and time_column must name lists, and there must be a list of numbers.")
    if {*(roles.ids or ()), *(roles.label or ())} & {*lists}:
        raise bad_file("id_column and label_column cannot name lists.")
    if roles.label is None:
        roles.label = first_named(keys, roles.free(plain), vocabulary.LABELS + vocabulary.OUTCOMES)
    if roles.ids is None:
        roles.ids = first_named(keys, roles.free(plain), [*vocabulary.IDS, "name", "key"])
    pace = [at for word in ("start", "interval") for at in first_named(keys, roles.free(plain), [word])]
    pace = pace if len(pace) == 2 and source.options.time_column is None else []
    roles.others = [at for at in roles.free(range(len(names))) if at not in pace and keys[at] != "index_level_0"]
    roles.layout = "rows"
    source.report |= roles.report(names)
    if len(roles.values) > 1:
        source.channel_names = [names[at] for at in roles.values]
    return roles, pace
