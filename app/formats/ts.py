"""The .ts files of aeon and sktime: channels between colons, and then a class or a regression target."""

import re
from collections.abc import Iterator

from app.errors import Invalid, quoted
from app.formats import cases, fields
from app.formats.batch import Batch
from app.formats.cases import Case
from app.formats.source import Source, bad_file

_PAIR = re.compile(r"\(([^()]*),([^(),]*)\)")


def _stamped(text: str, where: str) -> tuple[list[str], list[str]]:
    """The channels and the timestamps of (time,value) pairs."""
    channels, stamps = [], None
    for channel in re.split(r"(?<=\))\s*:", text):
        pairs = _PAIR.findall(channel)
        if not pairs or _PAIR.sub("", channel).replace(",", "").strip():
            raise bad_file(f"{where} is not (time,value) pairs between commas, as @timeStamps true says it is.")
        own = [time.strip() for time, _ in pairs]
        if stamps not in (None, own):
            raise Invalid("ragged_channels", f"{where}: its channels have different timestamps. Give them the same.")
        stamps = own
        channels.append(",".join(value for _, value in pairs))
    return channels, stamps or []


def read(source: Source) -> Iterator[Batch]:
    lines = cases.content(source)
    tags = {tag: rest.split() for tag, rest in cases.tags(lines, ".ts")}
    classed, regressed, timed = (
        "".join(tags.get(tag, [])[:1]).lower() == "true" for tag in ("classlabel", "targetlabel", "timestamps")
    )
    classes = {name.casefold() for name in tags["classlabel"][1:]} if classed else set()
    wanted = source.options.label_column
    labelled = classed if wanted is None else (classed or regressed) and wanted.casefold() != "none"
    source.report |= {"layout": "rows", "label_column": "last" if labelled else "none"}
    if (classed or regressed) and not labelled:
        source.report["metadata_columns"] = ["target"]

    def parse(line: str, where: str) -> Case:
        target = None
        if classed or regressed:
            line, colon, target = (part.strip() for part in line.rpartition(":"))
            if (
                not colon
                or (classes and target != "?" and target.casefold() not in classes)
                or (")" in target and timed)
            ):
                raise bad_file(
                    f"{where} ends in {quoted(target[-40:])}, and not in a colon and a label that the header allows."
                )
            if not classes and "," in target:
                raise bad_file(f"{where} ends in values, but the header says that a label comes last.")
        channels, stamps = _stamped(line, where) if timed else (line.split(":"), None)
        if line.startswith("(") and not timed:
            raise bad_file(f"{where} has (time,value) pairs. Put @timeStamps true in the header.")
        if not target or target == "?":
            return Case(channels, stamps=stamps)
        metadata = None if labelled else {"target": fields.number_or_text(target) if regressed else target}
        return Case(channels, None, target if labelled else None, metadata, stamps=stamps)

    return cases.batches(source, lines, parse)
