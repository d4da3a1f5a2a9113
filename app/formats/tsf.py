"""The Monash forecasting archive's .tsf: attributes between colons, and then the values."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from app.errors import Invalid, counted, quoted
from app.formats import cases, fields, records
from app.formats.batch import Batch
from app.formats.cases import Case
from app.formats.source import Source, bad_file
from app.formats.times import Pace

_INTERVALS = {
    "yearly": "P1Y",
    "quarterly": "P3M",
    "monthly": "P1M",
    "weekly": "P7D",
    "daily": "P1D",
    "hourly": "PT1H",
    "half_hourly": "PT30M",
    "minutely": "PT1M",
}


def _interval(frequency: str) -> str | None:
    match = re.fullmatch(r"(\d+)_(second|minute|hour)s?", frequency)
    return f"PT{match[1]}{match[2][0].upper()}" if match else _INTERVALS.get(frequency)


def _date(text: str, where: str) -> str:
    try:
        return datetime.strptime(text, "%Y-%m-%d %H-%M-%S").isoformat()
    except ValueError:
        raise Invalid("bad_times", f"{where} has {quoted(text)} for a date. Write it as 2024-03-01 12-00-00.") from None


def read(source: Source) -> Iterator[Batch]:
    lines = cases.content(source)
    tags = cases.tags(lines, ".tsf")
    attributes = [(*rest.split(), "", "")[:2] for tag, rest in tags if tag == "attribute"]
    names, kinds = [name for name, _ in attributes], [kind.lower() for _, kind in attributes]
    roles, _ = records.roles_of(source, [*names, "values"], [len(names)], [len(names)])
    interval = _interval(dict(tags).get("frequency", "").lower())
    start = next(
        (at for at in roles.others if kinds[at] == "date" and interval and not source.options.time_column), None
    )
    roles.others = [at for at in roles.others if at != start]
    source.report |= roles.report([*names, "values"]) | ({} if start is None else {"time_column": names[start]})

    def parse(line: str, where: str) -> Case:
        *texts, values = (text.strip() for text in line.split(":"))
        if len(texts) != len(names):
            found = counted(len(texts), "attribute")
            raise bad_file(f"{where} has {found} before its values, but the header has {len(names)}.")
        typed: list[Any] = [
            _date(text, where) if kind == "date" else fields.number_or_text(text) if kind == "numeric" else text
            for text, kind in zip(texts, kinds, strict=True)
        ]
        return Case(
            [values],
            "/".join(texts[at] for at in roles.ids or ()) or None,
            texts[roles.label[0]] or None if roles.label else None,
            {names[at]: typed[at] for at in roles.others},
            Pace(typed[start], interval) if start is not None and interval else None,
        )

    return cases.batches(source, lines, parse)
