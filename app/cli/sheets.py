"""The answers for a file's series as CSV, in which users' text stays text as it does in an export."""

import csv
import io
from typing import Any

import pyarrow as pa

from app.cli import display
from app.cli.reports import Score
from app.cli.searcher import Answer
from app.formats import marks

_COLUMNS = {
    "classify": ["id", "label", "label_in_file", "neighbor", "distance"],
    "query": ["id", "neighbor", "label", "distance"],
    "subsequences": ["id", "series", "offset", "time", "label", "distance"],
}
_TEXTS = ("id", "label", "label_in_file", "neighbor", "series")


def _records(answers: list[Answer], *, voted: bool) -> list[dict[str, Any]]:
    """One for each neighbour or match, or for the nearest if they `voted`. A query with none still gets one."""
    records = []
    for query, reply in answers:
        found = reply.get("neighbors") or reply.get("matches") or [{}]
        own = {"id": str(query.name)} | ({"label": reply["label"], "label_in_file": query.label} if voted else {})
        for one in found[:1] if voted else found:
            records.append(one | {"neighbor": one.get("id"), "series": one.get("id")} | own)
    return records


class AsCsv:
    """The accuracy goes to stderr, so that stdout is only the table."""

    def __init__(self, route: str, score: Score | None) -> None:
        self._columns, self._score, self._begun = _COLUMNS[route], score, False

    def add(self, answers: list[Answer]) -> None:
        records, text = _records(answers, voted=self._score is not None), io.StringIO()
        columns = {name: [one.get(name) for one in records] for name in self._columns}
        for name in columns.keys() & _TEXTS:
            columns[name] = marks.marked(pa.array(columns[name], pa.string())).to_pylist()
        if not self._begun:
            text.write(f"\ufeff{','.join(columns)}\r\n")  # without the mark, Excel takes UTF-8 for the local code page
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(zip(*columns.values(), strict=True))
        display.write(text.getvalue().encode())
        self._begun = True
        if self._score:
            self._score.add(answers)

    def finish(self) -> None:
        if self._score:
            self._score.tell(display.note)
