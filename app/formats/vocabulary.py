"""What people call their columns, as `grid.key_of` spells it, and the months. In a list, the surer name comes first."""

import re


def _words(text: str) -> list[str]:
    return text.split()


IDS = _words("id unique_id series_id item_id series_name ts_id seriesid uid series")
THINGS = _words(
    "name key item sku ticker symbol machine device sensor station meter unit engine asset patient subject user store "
    "trial run recording record instance case sequence dept department country"
)
LABELS = _words(
    "label labels class class_label classlabel classval class_name class_id label_id category activity gesture species "
    "diagnosis fault fault_type anomaly is_anomaly"
)
DOUBTFUL_LABELS = _words("anomaly activity")  # which are measured, where they have fractions
OUTCOMES = _words("target y outcome")  # a label beside a row of values, and often the value in a long table
TIMES = _words(
    "timestamp datetime date_time time_stamp ds date time datum zeit fecha t ts times dates timestamps time_idx "
    "time_index timestep time_step timepoint timepoints step sample_index epoch elapsed elapsed_time seconds sec "
    "millis period quarter week cycle frame tick"
)
CALENDAR = _words("year month day hour minute second")
SHORT_CALENDARS = [*map(_words, ("yy mm dd hh mm ss", "yyyy mm dd hh mm ss", "year mo dy hr mn", "yr mo dy hr mn"))]
PERIODS = _words("week wk quarter qtr")  # of a year
# Units in which time is counted but amounts are too.
UNITS = CALENDAR + PERIODS + _words("hr seconds sec period cycle step frame tick")
MOST = {"year": 2200, "quarter": 4, "qtr": 4, "month": 12, "week": 53, "wk": 53}  # that a part of a date may be
MOST |= {"day": 366, "hour": 24, "hr": 24, "minute": 59}
DOUBTFUL_TIMES = _words("t ts period")  # also a temperature, that of the soil, and the period of a wave
INDEXES = _words("index level_0 index_level_0 row row_id rowid row_number rownames no nr")
CHANNELS = _words("channel variable dimension dim metric measurement parameter signal feature axis kind")
VALUES = _words("value values y target val data")
SUMMARIES = _words("total totals grand_total sum mean average avg")
REMARKS = _words("note notes comment comments remark remarks description metadata")

_MONTH_NAMES = _words("january february march april may june july august september october november december")
MONTHS = {name[:size]: number for number, name in enumerate(_MONTH_NAMES, 1) for size in (3, 4, 9)}
MONTH_PATTERN = "|".join(sorted(MONTHS, key=len, reverse=True))

# Stems of numbered columns: those that count time, those that do if they are many, and those of channels and series.
CLOCK_STEMS = _words("t time step timestep lag att hour day week month year")
TIME_STEMS = _words("h d w point p value val")
BLANK_STEMS = ["", "v", "c", "col", "column"]  # that pandas, R and the like give to a table that had no header
CHANNEL_STEMS = _words("ch chan channel lead axis dim sensor")
SERIES_STEMS = _words("s series ts signal sig machine device meter station trial run subject patient store item")

_QUANTITY = re.compile(
    r"(^|_)([agm]?[xyz]|acc\w*|gyr\w*|mag\w*|temp\w*|press\w*|humid\w*|volt\w*|current|power|vib\w*|rpm|speed|torque"
    r"|flow|open|high|low|close|volume|lat|lon|latitude|longitude|roll|pitch|yaw|ecg|eeg|emg|ppg|mlii|cpu|mem\w*"
    rf"|({'|'.join(CHANNEL_STEMS)})_?\d+)(_|$)"
)


def is_thing(key: str) -> bool:
    """Whether a column names what was measured, such as machine_id."""
    return key in THINGS or key.endswith("_id") or re.sub(r"_?(id|name|no|nr|nbr|num|number)$", "", key) in THINGS


def is_time(key: str) -> bool:
    return key in TIMES or bool(
        re.fullmatch(r"(t|time|timestamp|date|datetime)_(s|sec|seconds|ms|us|ns|min|h|utc)", key)
    )


def may_be_tally(key: str) -> bool:
    """As case_num is, which may say which case or how many."""
    return bool(re.fullmatch(r"(case|user|patient|item|record)_?(num|number)", key))


def mentions_time(key: str) -> bool:
    """As close_time does, but also response_time, which is measured."""
    return bool(re.search(r"(^|_)(time|timestamp|(?<!to_)date|datetime|datum|unix|epoch|elapsed)(_|$)", key))


def is_count(key: str) -> bool:
    return bool(re.search(r"(^|_)(n|no|nr|num|number|idx|index|sample|step|point|seq|day|wk|week)(_|$)", key))


def has_role(key: str) -> bool:
    """Whether a column would be taken for values if it lost this name."""
    return key in IDS + LABELS or is_time(key)


def is_known(key: str) -> bool:
    return key in IDS + LABELS + OUTCOMES + CALENDAR + INDEXES + CHANNELS + VALUES or is_thing(key) or is_time(key)


def are_channels(keys: list[str]) -> bool:
    """Whether the names are of different quantities, as x, y and z are, and not of like series."""
    found = [match[2] for key in keys if (match := _QUANTITY.search(key))]
    return len(set(found)) > 1 and 2 * len(found) >= len(keys)
