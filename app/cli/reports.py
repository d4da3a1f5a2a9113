"""The answers for a file's series, printed as they come."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol

from app.cli import display
from app.cli.display import Styled, Table
from app.cli.queries import Query
from app.cli.searcher import Answer
from app.cli.sparklines import Sparklines
from app.errors import counted

_MISTAKES = 5  # kinds of them that are listed
_MEASURES = {"euclidean": "Euclidean distance", "learned": "the learned measure"}  # the others are acronyms


class Report(Protocol):
    def add(self, answers: list[Answer]) -> None: ...

    def finish(self) -> None: ...


class Score:
    """How the labels that were found compare with those in the file. `known` are the collection's."""

    def __init__(self, known: dict[str, int]) -> None:
        self._known, self._pairs = known, Counter[tuple[str, str | None]]()

    def add(self, answers: list[Answer]) -> None:
        self._pairs.update((query.label, reply["label"]) for query, reply in answers if query.label is not None)

    def totals(self) -> dict[str, Any]:
        tested, correct = self._pairs.total(), sum(count for (own, found), count in self._pairs.items() if own == found)
        return {"accuracy": correct / tested, "correct": correct, "tested": tested} if tested else {}

    def tell(self, say: Callable[[str], None]) -> None:
        if not (totals := self.totals()):
            display.note(
                "No labels were found in the file, so there is no accuracy. --label-column names their column."
            )
            return
        say("Accuracy {accuracy:.2%}: {correct:,} of the {tested:,} that have a label in the file.".format(**totals))
        mistakes = [(own, found, count) for (own, found), count in self._pairs.most_common() if own != found]
        for own, found, count in mistakes[:_MISTAKES]:
            say(f"  {count:,} of {own!r} " + ("had no neighbour" if found is None else f"taken for {found!r}"))
        if unknown := sorted({own for own, _, _ in mistakes} - self._known.keys()):
            display.note(f"The collection lacks {counted(len(unknown), 'label')} of the file, such as {unknown[0]!r}.")


class AsJson:
    """One document, which is left unfinished if a search fails."""

    def __init__(self, score: Score | None) -> None:
        self._score, self._before = score, '{"results": ['

    def add(self, answers: list[Answer]) -> None:
        results = [{"query": query.name, "query_label": query.label, **reply} for query, reply in answers]
        display.write(self._before + json.dumps(results)[1:-1])
        self._before = ", "
        if self._score:
            self._score.add(answers)

    def finish(self) -> None:
        totals = self._score.totals() if self._score else {}
        display.write(f"], {json.dumps(totals)[1:]}\n" if totals else "]}\n")


def _distance(found: dict[str, Any]) -> str:
    """With the decimal marks in line, as a rule. DCS scores are whole."""
    distance = found["distance"]
    if distance % 1 and 0.01 <= distance < 1e6:
        return f"{distance:.4f}"
    return f"{distance:.{3 if distance < 1 else 7}g}"


def _how(reply: dict[str, Any]) -> str:
    name: str = _MEASURES.get(reply["measure"], reply["measure"].upper())
    return f"{name} ({display.text_of(reply['params'])})" if reply["params"] else name


class _Tabled(ABC):
    def __init__(self, title: str, table: Table, shapes: Sparklines) -> None:
        self._title, self._table, self._shapes = title, table, shapes
        self._count, self._measures = 0, dict[str, None]()  # more than one if tuning ends meanwhile

    @abstractmethod
    def _rows(self, answers: list[Answer]) -> list[list[Any]]: ...

    def add(self, answers: list[Answer]) -> None:
        if (how := _how(answers[0][1])) not in self._measures:
            self._measures[how] = None
            Table("").write([[Styled(f"{self._title} by {how}", "italic")]])
        self._table.write(self._rows(answers))
        self._count += len(answers)

    def _summary(self) -> str:
        return f"{counted(self._count, 'query', 'queries')} using {' and then '.join(self._measures)}"


class Neighbors(_Tabled):
    """Each query, with its neighbours below it."""

    def __init__(self, shapes: Sparklines) -> None:
        super().__init__(
            "Neighbours", Table("query", "neighbour", "distance", "label", "shape", right=["distance"]), shapes
        )
        self._exact = True

    def _rows(self, answers: list[Answer]) -> list[list[Any]]:
        drawn = self._shapes.stored(one["id"] for _, reply in answers for one in reply["neighbors"])
        rows: list[list[Any]] = []
        for (name, label, values, _), reply in answers:
            nothing = None if reply["neighbors"] else Styled("(none)", "dim")
            rows.append([Styled(name, "bold"), nothing, None, label, Styled(self._shapes.own(values), "cyan")])
            rows += (
                [None, one["id"], _distance(one), one["label"], drawn.get(one["id"])] for one in reply["neighbors"]
            )
            self._exact &= reply["stats"]["exact"]
        return rows

    def finish(self) -> None:
        display.note(f"Answered {self._summary()}, {'exactly' if self._exact else 'approximately'}.")


class Matches(_Tabled):
    """Each query, with the places where it occurs below it."""

    def __init__(self, shapes: Sparklines) -> None:
        headers = ("query", "series", "offset", "time", "distance", "label", "shape")
        super().__init__("Matches", Table(*headers, right=["offset", "distance"]), shapes)

    def _rows(self, answers: list[Answer]) -> list[list[Any]]:
        rows: list[list[Any]] = []
        for (name, label, values, _), reply in answers:
            nothing = None if reply["matches"] else Styled("(none)", "dim")
            rows.append(
                [Styled(name, "bold"), nothing, None, None, None, label, Styled(self._shapes.own(values), "cyan")]
            )
            for one in reply["matches"]:
                drawn = self._shapes.stored([one["id"]], start=one["offset"], stop=one["offset"] + values.shape[1])
                time = str(one.get("time", ""))  # with all its digits
                rows.append([None, one["id"], one["offset"], time, _distance(one), one["label"], drawn.get(one["id"])])
        return rows

    def finish(self) -> None:
        display.note(f"Answered {self._summary()}, inside the stored series.")


class Labels(_Tabled):
    """A line for each query, and the accuracy if the file has labels."""

    def __init__(self, shapes: Sparklines, score: Score, *, labelled: bool, voting: bool) -> None:
        headers = ["query", "label", *["in file"] * labelled, *["votes"] * voting, "nearest", "distance", "shape"]
        super().__init__("Labels", Table(*headers, right=["distance"]), shapes)
        self._labelled, self._voting, self._score = labelled, voting, score

    def _row(self, query: Query, reply: dict[str, Any]) -> list[Any]:
        found, own, neighbors = reply["label"], query.label, reply["neighbors"]
        nearest = neighbors[0] if neighbors else {}
        verdict = own and (Styled(own, "green") if own == found else Styled(f"{own} (!)", "bold red"))
        return [
            query.name,
            Styled("(none)", "dim") if found is None else Styled(found, "bold"),
            *[verdict] * self._labelled,
            *[f"{reply['votes'].get(found, 0)}/{len(neighbors)}"] * self._voting,
            nearest.get("id"),
            _distance(nearest) if nearest else None,
            Styled(self._shapes.own(query.values), "cyan"),
        ]

    def _rows(self, answers: list[Answer]) -> list[list[Any]]:
        self._score.add(answers)
        return [self._row(*answer) for answer in answers]

    def finish(self) -> None:
        display.note(f"Answered {self._summary()}.")
        self._score.tell(display.say)
