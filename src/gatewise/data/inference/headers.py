"""Keywords that suggest a column's role, and matching of column names against them."""

import re

# Each tuple is in order of priority.
LABEL_KEYWORDS = (
    *("label", "labels", "class", "activity", "gesture", "category", "sign", "action", "exercise", "motion"),
    *("movement", "cls", "target", "y"),
)
GROUP_KEYWORDS = (
    *("subject", "subj", "participant", "user", "person", "patient", "volunteer", "signer", "speaker", "athlete"),
    *("animal", "player", "driver", "worker", "pid", "uid", "group"),
)
SEQUENCE_KEYWORDS = (
    *("sequence", "seq", "series", "sample", "session", "recording", "record", "trial", "take", "run", "clip", "video"),
    *("utterance", "repetition", "rep", "segment", "window", "instance", "episode", "experiment", "example", "case"),
    *("file", "id"),
)
DEVICE_KEYWORDS = ("device", "sensor", "node", "tag", "mac")
TIME_KEYWORDS = (
    *("timestamp", "datetime", "time", "date", "ts", "t", "elapsed", "secondselapsed", "elapsedtime", "seconds"),
    *("secs", "sec", "millis", "milliseconds", "ms", "micros", "nanos", "epoch", "unixtime", "unix", "utc"),
)
STEP_KEYWORDS = ("step", "timestep", "frame", "measurement")
COUNTER_KEYWORDS = (*STEP_KEYWORDS, "sample", "index", "idx", "row", "counter", "packet", "seq")
COMMENT_KEYWORDS = ("note", "notes", "comment", "comments", "remark", "remarks")
METADATA_KEYWORDS = (*LABEL_KEYWORDS[:-1], *GROUP_KEYWORDS, *SEQUENCE_KEYWORDS, *COUNTER_KEYWORDS, *COMMENT_KEYWORDS)
"""The keywords of columns that are not measurements if they are discrete. "y" is excluded: it also names an axis."""

_ALL_KEYWORDS = (*METADATA_KEYWORDS, *DEVICE_KEYWORDS, *TIME_KEYWORDS, "y")
_KEYWORD_SUFFIX = re.compile(r"(id|name|code|label|number|num|nr|no|index|idx|type|[mun]?s|sec|seconds|millis|utc)?")
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|uuid|index|idx)$|timestamp|(^|[\W_])time($|[\W_]))|[a-z](I[Dd]|Time)$")
_UNIT = re.compile(r"\s*[(\[].*[)\]]$")


def matches_keyword(name: str, *keywords: str) -> bool:
    """Return whether `name` is one of `keywords`, ignoring case, a unit, and a suffix such as "id".

    Examples:
        >>> [matches_keyword(name, "subject", "time", "user") for name in ("Subject_ID", "Time (ms)", "user_acc_x")]
        [True, True, False]
    """
    stem = _normalize_header(name)
    suffixes = [stem[len(keyword) :] for keyword in keywords if stem.startswith(keyword)]
    # A trailing "s" must be a separate unit: "steps" and "reps" are measurements, but "step" and "rep" are indices.
    return any(
        re.search(r"[\W_]s\W*$", name, re.IGNORECASE) if suffix == "s" else _KEYWORD_SUFFIX.fullmatch(suffix)
        for suffix in suffixes
    )


def is_role_candidate(name: str) -> bool:
    """Return whether `name` can match any role. This fast filter skips the thousands of columns of a wide table."""
    return not name[-1].isdigit() and (_normalize_header(name).startswith(_ALL_KEYWORDS) or is_identifier(name))


def is_identifier(name: str) -> bool:
    """Return whether `name` denotes an id, an index or a timestamp.

    Examples:
        >>> is_identifier("rowId"), is_identifier("Arrival_Time"), is_identifier("humid")
        (True, True, False)
    """
    return bool(_IDENTIFIER.search(name)) and not name[-1].isdigit()


def _normalize_header(name: str) -> str:
    return re.sub(r"[\W_]", "", _UNIT.sub("", name).casefold())
