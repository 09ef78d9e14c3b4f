"""Extraction of each sample's class and subject from its path."""

import re
import unicodedata
from collections.abc import Sequence

from gatewise._utils.formatting import format_name_list, format_option
from gatewise.data.inference.plan import DirectoryFiles
from gatewise.data.inference.planner import Planner
from gatewise.exceptions import DataError, ParameterError

_EXAMPLE = r"'subject(\d+)'"
_WORD_START = r"(?<![^\W_])"
_SUBJECT = re.compile(
    _WORD_START + r"(?:subject|subj|sub|user|participant|person|patient|signer|speaker|volunteer)[ _-]?(\d+)",
    re.IGNORECASE,
)

type _Matches = list[re.Match[str]] | None


def parse_paths(
    names: Sequence[str], planner: Planner, *, are_frames: bool = False
) -> tuple[DirectoryFiles, list[str]]:
    """Take the class from a directory name and the subject from a pattern, unless the options give patterns.

    Args:
        names: The relative path of each sample.
        planner: Its options `label` and `group` are patterns, "none" or None.
        are_frames: Whether each path is the first frame of a sample, so that its parent directory is not a class.

    Returns:
        The paths with their labels and groups, and the notes on them.

    Examples:
        >>> from gatewise.data import ReadOptions
        >>> parse_paths(["ann/walk/1.csv", "bo/sit/1.csv"], Planner(ReadOptions(group="^([a-z]+)/")))[0][1:]
        (['walk', 'sit'], ['ann', 'bo'])
    """
    # macOS stores accents in decomposed form, which must not split one class in two.
    paths = [unicodedata.normalize("NFC", name) for name in names]
    explicit_groups = _search_option(paths, "group", planner)
    detected_groups = None if planner.options.group else _search_paths(_SUBJECT, paths)
    groups = _extract_ids(explicit_groups or detected_groups)
    labels = _extract_ids(_search_option(paths, "label", planner))
    if not labels and planner.options.label != "none":
        directories = [path.split("/")[: -2 if are_frames else -1] for path in paths]
        labels = _select_class_level(directories, explicit_groups, detected_groups, planner)
    if not detected_groups or groups is None:
        return DirectoryFiles(names, labels, groups), []
    # If the subject is the class, holding out subjects would hold out whole classes.
    if labels and len(set(zip(labels, groups, strict=True))) == len(set(labels)) == len(set(groups)):
        return DirectoryFiles(names, labels), []
    note = (
        f"Subjects were read from the paths, as in {detected_groups[0][0]!r}; override with {format_option('group')}."
    )
    return DirectoryFiles(names, labels, groups), [note]


def is_path_pattern(value: str, paths: Sequence[str]) -> bool:
    """Return whether the option `value`, which names no column, is a pattern for `paths`."""
    return value != "none" and bool(
        re.search(r"\\|\(.*[\[.+*|]", value) or _search_paths(_compile_pattern(value), paths)
    )


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile a regular expression. A plain word, with or without a trailing "*", matches the id that follows it."""
    if word := re.fullmatch(r"([^\W\d_]+)[ _-]?\*?", pattern):
        pattern = rf"{_WORD_START}{word[1]}(?:[ _-]|(?=\d))([^\W_]+)"
    try:
        compiled = re.compile(pattern, re.IGNORECASE if word else 0)
    except re.error as error:
        raise ParameterError(f"'{pattern}' is not a regular expression ({error}); an example is {_EXAMPLE}") from error
    if compiled.groups > 1:
        raise ParameterError(f"'{pattern}' must have one pair of parentheses, around the id, as in {_EXAMPLE}")
    return compiled


def _search_option(paths: Sequence[str], option: str, planner: Planner) -> _Matches:
    pattern = getattr(planner.options, option)
    if pattern in (None, "none"):
        return None
    compiled = _compile_pattern(pattern)
    matches = _search_paths(compiled, paths)
    if matches is None and not planner.is_inherited(option):
        unmatched = next(path for path in paths if not compiled.search(path))
        raise DataError(
            f"{format_option(option)}: the pattern '{pattern}' is not in the path '{unmatched}'; "
            f"pass a regular expression with parentheses around the id, as in {_EXAMPLE}"
        )
    return matches


def _search_paths(pattern: re.Pattern[str], paths: Sequence[str]) -> _Matches:
    matches = [match for path in paths if (match := pattern.search(path))]
    return matches if len(matches) == len(paths) else None


def _extract_ids(matches: _Matches) -> list[str] | None:
    # "subject01" and "subject1" are one subject, who must not be on both sides of a split.
    ids = [match[match.lastindex or 0] or "" for match in matches or []]
    return [str(int(text)) if text.isdecimal() else text for text in ids] or None


def _select_class_level(
    directories: list[list[str]], explicit_groups: _Matches, detected_groups: _Matches, planner: Planner
) -> list[str] | None:
    levels = list(map(list, zip(*directories, strict=False)))
    group_matches = explicit_groups or detected_groups or []
    group_depths = {match.string.count("/", 0, match.start(match.lastindex or 0)) for match in group_matches}
    other_levels = [names for depth, names in enumerate(levels) if depth not in group_depths]
    # The level of the subjects is the class only if there is no other level and the subjects were detected.
    candidates = other_levels or ([] if explicit_groups else levels)
    varying = [names for names in candidates if len(set(names)) > 1]
    if len(varying) < 2:
        return varying[0] if varying else candidates[-1] if candidates else None
    if not planner.is_strict:
        return None
    outer, inner = (format_name_list(dict.fromkeys(names)) for names in varying[:2])
    raise DataError(
        f"the classes can be the outer directories ({outer}) or the inner ones ({inner}); set a path pattern for the "
        f"subjects with {format_option('group')} or for the classes with {format_option('label')}, such as '^([^/]+)' "
        f"for the first level or '/([^/]+)/' for the second; or set {format_option('layout', 'long')} if each file is "
        "one frame"
    )
