"""The SQL schema. Times are seconds since the epoch. A change here needs a migration."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, String, Table

metadata = MetaData()

collections = Table(
    "collections",
    metadata,
    Column("id", String(32), primary_key=True),  # never reused, so a recreated name inherits nothing
    Column("name", String(128), nullable=False, unique=True),
    Column("settings", JSON, nullable=False),
    Column("revision", BigInteger, nullable=False),  # rises with any change that a view must notice
    Column("version", BigInteger, nullable=False),  # of the newest commit
    Column("epoch", BigInteger, nullable=False),  # rises when compaction has dropped all dead rows
    Column("tally", JSON, nullable=False),
)

commits = Table(
    "commits",
    metadata,
    Column("collection_id", String(32), primary_key=True),
    Column("version", BigInteger, primary_key=True),
    Column("base", BigInteger, nullable=False),  # the version that it follows
    Column("written", BigInteger, nullable=False),  # the first serial number that is unused after it
    Column("size", BigInteger, nullable=False),
    Column("payload", LargeBinary),
    Column("blobs", JSON, nullable=False),
)

artifacts = Table(
    "artifacts",
    metadata,
    Column("collection_id", String(32), primary_key=True),
    Column("kind", String(32), primary_key=True),
    Column("blob", JSON, nullable=False),
    Column("tally", JSON, nullable=False),  # the collection's, when this was derived from it
    Column("info", JSON, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("kind", String(32), nullable=False),
    Column("collection", String(128), nullable=False),
    Column("collection_id", String(32)),  # null for an import that is to create its collection
    Column("params", JSON, nullable=False),
    Column("automatic", Boolean, nullable=False),
    Column("state", String(16), nullable=False),
    Column("progress", Double, nullable=False),
    Column("result", JSON(none_as_null=True)),
    Column("error", JSON(none_as_null=True)),
    Column("attempt", Integer, nullable=False),
    Column("failures", Integer, nullable=False),
    Column("due_at", Double, nullable=False),  # when a queued job may start, or a running one's lease ends
    Column("created_at", Double, nullable=False),
    Column("finished_at", Double),
    Column("request_id", String(64)),  # of the request that caused it, for the log
    Index("jobs_by_state", "state", "due_at"),
    Index("jobs_by_collection", "collection", "kind", "created_at"),
)

replies = Table(
    "replies",
    metadata,
    Column("collection", String(128), primary_key=True),
    Column("key", String(64), primary_key=True),  # a digest of the Idempotency-Key
    Column("request", String(64), nullable=False),  # a digest too
    Column("reply", JSON, nullable=False),
    Column("created_at", Double, nullable=False, index=True),
    Column("lasting", Boolean),  # true if it outlasts its collection
)

keys = Table(
    "keys",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("digest", String(64), nullable=False),
    Column("name", String(128)),
    Column("role", String(16), nullable=False),
    Column("collections", JSON(none_as_null=True)),  # names; null for all
    Column("revision", BigInteger, nullable=False, index=True),  # of its last change, counted over all keys
    Column("created_at", Double, nullable=False),
    Column("revoked_at", Double),
)

garbage = Table(
    "garbage",
    metadata,
    Column("key", String(128), primary_key=True),
    Column("due_at", Double, nullable=False, index=True),  # when it may be removed
    Column("job_id", String(32)),  # if set, the job's end decides that instead
)
