"""Weka's .arff: a table, or with a relational attribute that holds a row for each channel."""

import re
from collections.abc import Iterator
from contextlib import closing

from app.errors import counted, quoted
from app.formats import cases, fields, layouts, records
from app.formats.batch import Batch
from app.formats.cases import Case
from app.formats.cells import CODE, EMPTY, MISSING, NUMBER
from app.formats.delimited import Delimited, as_chunks
from app.formats.source import Source, bad_file

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_CELL = re.compile(rf"\s*+({_QUOTED}|[^,'\"]*+)\s*+(,|$)")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def _unquoted(text: str) -> str:
    if text[:1] not in ("'", '"'):
        return "" if text.strip() == "?" else text.strip()
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text[1:-1])


def _cells(line: str, where: str, count: int) -> list[str]:
    if line.startswith("{"):
        raise bad_file(f"{where} is sparse, in braces. Save the file with all its values.")
    if "'" not in line and '"' not in line:
        found = line.split(",")
        found = [*map(_unquoted, found)] if "?" in line else found
    else:
        found, at, more = [], 0, True
        while more:
            if not (match := _CELL.match(line, at)):
                raise bad_file(f"{where} has a quotation mark that is not closed, or text beside a quoted value.")
            found.append(_unquoted(match[1]))
            at, more = match.end(), bool(match[2])
    if len(found) != count:
        raise bad_file(f"{where} has {counted(len(found), 'value')}, but the header has {counted(count, 'attribute')}.")
    return found


def _attributes(tags: list[tuple[str, str]]) -> tuple[list[str], list[str]]:
    """Names and types, less those within a relational attribute."""
    names, kinds, within = [], list[str](), False
    for tag, rest in tags:
        if tag == "attribute" and not within:
            if not (match := re.match(rf"({_QUOTED}|[^\s{{]+)\s*(\{{|\w+)", rest)):
                raise bad_file(f"@attribute {quoted(rest)} needs a name and a type.")
            names.append(_unquoted(match[1]))
            kinds.append(
                {"{": "nominal", "real": "numeric", "integer": "numeric"}.get(match[2].lower(), match[2].lower())
            )
        within = tag != "end" and (within or (tag == "attribute" and kinds[-1] == "relational"))
    if not names:
        raise bad_file("The file has no @attribute lines.")
    return names, kinds


def _unpadded(channels: list[str]) -> list[str]:
    if not all(channel.endswith("?") for channel in channels):
        return channels
    padding = min(channel[len(channel.rstrip("?, ")) :].count("?") for channel in channels)
    return [channel.rsplit(",", padding)[0] for channel in channels]


def _relational(source: Source, lines: cases.Lines, names: list[str], kinds: list[str]) -> Iterator[Batch]:
    roles, _ = records.roles_of(source, names, *[[kinds.index("relational")]] * 2)
    source.report |= {"value_columns": names[bag := kinds.index("relational")]}

    def parse(line: str, where: str) -> Case:
        found = _cells(line, where, len(names))
        channels = found[bag].strip().split("\n")
        return Case(
            channels if source.target.equal else _unpadded(channels),
            "/".join(found[at] for at in roles.ids or ()) or None,
            found[roles.label[0]] or None if roles.label else None,
            {
                names[at]: fields.number_or_text(found[at]) if kinds[at] == "numeric" else found[at]
                for at in roles.others
            },
        )

    return cases.batches(source, lines, parse)


def read(source: Source) -> Iterator[Batch]:
    names, kinds = _attributes(cases.tags(lines := cases.content(source), ".arff"))
    if source.options.label_column is None and kinds[-1] == "nominal":  # Weka's class is the last attribute
        source.options = source.options.model_copy(update={"label_column": "last"})
    if "relational" in kinds:
        return _relational(source, lines, names, kinds)
    lines.close()

    def rows() -> Iterator[list[str]]:
        """With an empty row for every other line, so that the numbers of the lines hold."""
        last = 0
        with closing(cases.content(source)) as lines:
            cases.tags(lines, ".arff")
            for number, line in lines:
                yield from [[]] * (number - last - 1)
                yield _cells(line, f"line {number}", len(names))
                last = number

    grid = Delimited(source, as_chunks(rows), delimiter=",", decimal=".", names=names)
    for at, kind in enumerate(kinds):
        if kind == "numeric" or grid.kinds[at] in (NUMBER, MISSING, EMPTY):
            grid.kinds[at] = NUMBER if kind == "numeric" else CODE
    return layouts.read(source, grid)
