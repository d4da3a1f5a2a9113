"""Stated limits. Input past one is refused before any work starts. docs/api.md, files.md and console.md list them."""

BODY_BYTES = 256 << 20
UPLOAD_BYTES = 64 << 30  # also once it is unpacked
WORKBOOK_BYTES = 2 << 30  # unpacked
LINE = 256 << 20  # characters in a line of a text file
LONG_VALUES = 400_000_000  # in a table with a point a row, which is held in memory
LENGTH = 1_000_000  # points in a series
RECORDING = 100_000_000  # points in a series of a collection with `lengths: any`
SHOWN_POINTS = 1 << 24  # values of one series in a reply
STRETCH, STRETCHED_POINTS = 1000, 1 << 24  # resampling may multiply a request's points so much, or make so many
CHANNELS = 256
TEXT = 1024  # characters of an id or a label
METADATA_BYTES = 64 << 10
MAGNITUDE = 1e100  # so that sums of squares stay finite in float64
K = 10_000  # neighbours of one query
BATCH = 10_000  # queries in one request
RESULTS = 1_000_000  # queries times k
PAGE = 10_000  # series
FILTER_DEPTH = 16
FILTER_CONDITIONS = 256
MATRIX_IDS = 1_000  # in /distances
SHARDS = 256
CLUSTERED = 10_000  # series
CLASSES = 1_000  # that `learned` can fit
KEY_COLLECTIONS = 256  # that one key names
HEAD_BYTES = 64 << 10  # of a request's line and headers
STALL_SECONDS = 60.0  # of silence in the middle of a request
REQUESTS = 512  # under way in one process
WAITING = 32  # slow requests that wait their turn in one process
EXPLAINED_VALUES = 1 << 20  # of one series
EXPLAINED_CELLS = 3e8  # at two bits each
OUTLINES = 1_000  # series in a reply
BUCKETS = 10_000  # in one channel's outline
OUTLINED_BUCKETS = 1_000_000  # in a reply
OUTLINED_VALUES = 1 << 32  # that are read for one reply
PARSED_BYTES = 32 << 20  # of a file in /parse
PARSED_UNPACKED = 256 << 20
PARSED_VALUES = 1 << 22  # in its reply

# Work is counted in cells of a distance table before pruning. A core does about 10^10 a second.
REQUEST_CELLS = 2e12
SUBSEQUENCE_CELLS = 1e13  # neighbouring windows go faster, and prune better
JOB_CELLS = 2e13
JOB_SECONDS = 6 * 3600.0  # for one try, beside any `train_seconds`
