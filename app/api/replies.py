"""Bodies of replies. They describe the API in its OpenAPI file; handlers write JSON directly, which is faster."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from app.catalog.settings import Settings
from app.formats.times import Time
from app.measures.explanation.phrases import Phrase
from app.storage.jobs import State
from app.storage.keys import Role


class Fault(BaseModel):
    code: str
    message: str


class Error(BaseModel):
    error: Fault


class Job(BaseModel):
    id: str
    kind: Literal["import", "compact", "index", "tune", "dictionaries", "evaluate", "cluster"]
    collection: str
    state: State
    progress: float
    result: dict[str, Any] | None
    error: Fault | None
    automatic: bool
    created_at: float
    finished_at: float | None


class Jobs(BaseModel):
    jobs: list[Job]


class IndexState(BaseModel):
    summary: Literal["seanet", "pca", "paa"] | None
    covered: int
    report: dict[str, Any] | None


class Collection(Settings):
    name: str
    count: int
    labels: dict[str, int]
    index: IndexState
    dictionaries: dict[str, Any] | None
    classifier: dict[str, Any]
    active_jobs: list[Job]


class Unreadable(Error):
    name: str


class Collections(BaseModel):
    collections: list[Collection]
    unavailable: list[Unreadable] = Field([], description="Collections that cannot be loaded just now.")


class Upserted(BaseModel):
    created: int
    replaced: int
    ids: list[str]


class Appended(BaseModel):
    id: str
    length: int


class Updated(BaseModel):
    updated: int


class Deleted(BaseModel):
    deleted: int


class Series(BaseModel):
    id: str
    values: list[float | None] | list[list[float | None]] | None = Field(description="Null if too many for a page.")
    timestamps: list[Time] | None = None
    start: Time | None = None
    interval: Time | None = None
    length: int = Field(description="Of the whole series, also in a slice.")
    label: str | None
    metadata: dict[str, Any]


class Page(BaseModel):
    series: list[Series]
    next_cursor: str | None


class Neighbor(BaseModel):
    id: str
    distance: float
    label: str | None
    metadata: dict[str, Any]


class Stats(BaseModel):
    exact: bool
    examined: int
    summary: Literal["seanet", "pca", "paa"] | None
    took_ms: float


class Neighbors(BaseModel):
    neighbors: list[Neighbor]
    measure: str
    params: dict[str, Any]
    stats: Stats


class Classification(Neighbors):
    label: str | None
    votes: dict[str, int]
    tuned: bool


class NeighborsBatch(BaseModel):
    results: list[Neighbors]


class ClassificationBatch(BaseModel):
    results: list[Classification]


class Match(Neighbor):
    offset: int
    time: Time | None = Field(None, description="Of the first point, if the series has times.")


class Matches(BaseModel):
    matches: list[Match]
    measure: str
    params: dict[str, Any]
    stats: Stats


class Matrix(BaseModel):
    ids: list[str]
    matrix: list[list[float]]
    measure: str
    params: dict[str, Any]


class Phrases(BaseModel):
    """For each channel, [start, length, start in the other series]. The last is null for a single point."""

    query: list[list[Phrase]]
    neighbor: list[list[Phrase]] | None = Field(description="Null unless the score is symmetric.")


class Explanation(BaseModel):
    distance: float
    measure: str
    params: dict[str, Any]
    query: list[list[float]] = Field(description="Each channel, as it is compared.")
    neighbor: list[list[float]]
    paths: list[list[tuple[int, int]]] | None = Field(
        description="Of [query's point, neighbor's point]: one for dtw and adtw, and one for each channel for msm."
    )
    phrases: Phrases | None


class Outline(BaseModel):
    id: str
    label: str | None
    metadata: dict[str, Any]
    length: int
    start: int
    step: int = Field(description="The points in a bucket.")
    low: list[list[float | None]] = Field(description="For each channel, the least value in each bucket.")
    high: list[list[float | None]]
    times: list[Time] | None


class Outlines(BaseModel):
    series: list[Outline]
    next_cursor: str | None


class ParsedSeries(BaseModel):
    id: str | None
    label: str | None
    place: str = Field(description="Where it is in the file, as an import's errors would say.")
    values: list[float | None] | list[list[float | None]]


class Parsed(BaseModel):
    series: list[ParsedSeries]
    truncated: bool = Field(description="Whether the file has more series than these.")


class Key(BaseModel):
    id: str
    name: str | None
    role: Role
    collections: list[str] | None = Field(description="Null for all.")
    created_at: float


class CreatedKey(Key):
    key: str = Field(description="The secret. It is never shown again.")


class Keys(BaseModel):
    keys: list[Key]


class Health(BaseModel):
    status: str
