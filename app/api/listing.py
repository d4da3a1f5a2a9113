"""The list of collections. Descriptions are remembered, so that a list brings no evicted collection back."""

from collections import defaultdict
from typing import Any

from app import capacity
from app.api.guard import Caller
from app.api.keeper import LOAD_ABOVE
from app.catalog import reads
from app.catalog.catalog import Catalog
from app.errors import NotFound, WavekinError
from app.storage import jobs, log

_ALL = 2**31 - 1  # as a limit on the number of jobs


class Listing:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._known: dict[str, tuple[tuple[str, int], dict[str, Any]]] = {}  # by name: a revision, and its description

    def _describe(self, name: str) -> dict[str, Any]:
        """If memory is short, a collection that was loaded only for this leaves again."""
        was_held = name in self._catalog.held()
        try:
            return reads.describe(self._catalog, name)
        finally:
            if not was_held and capacity.is_short(LOAD_ABOVE):
                self._catalog.forget_all(but=self._catalog.held() - {name})

    def of(self, caller: Caller) -> dict[str, Any]:
        active, shown, unavailable = defaultdict(list), [], []
        with self._catalog.database.reading() as tx:
            revisions = log.revisions(tx)
            found = [job for state in ("queued", "running") for job in jobs.recent(tx, _ALL, state=state)]
        for job in sorted(found, key=lambda job: job.created_at):
            active[job.collection].append(reads.job_shown(job))
        known = self._known = {
            name: held for name, held in self._known.copy().items() if held[0] == revisions.get(name)
        }
        for name in sorted(filter(caller.may_use, revisions)):
            if name in known:
                shown.append(known[name][1] | {"active_jobs": active[name]})
                continue
            try:
                shown.append(self._describe(name))
                known[name] = revisions[name], shown[-1]
            except NotFound:
                continue
            except WavekinError as error:  # one damaged collection must not hide the others
                unavailable.append({"name": name, "error": {"code": error.code, "message": error.message}})
        return {"collections": shown} | ({"unavailable": unavailable} if unavailable else {})
