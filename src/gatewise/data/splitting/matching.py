"""Finding duplicate samples and overlapping windows from their values alone.

Each step becomes a token. A window is indexed by the hash of a few consecutive tokens, its anchor. Wherever an anchor
occurs in another window, the two are aligned there and their values are compared. The cost is linear in the data.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatewise.data.splitting.codes import Indices, encode_values

type Tokens = NDArray[np.uint64]
type Samples = Sequence[NDArray[Any]]

# Segments with fewer distinct steps or values can be equal by chance, as padding is.
_MIN_DISTINCT_STEPS, _MIN_DISTINCT_VALUES = 4, 8
# A coarsely quantised segment counts instead if it has this many transitions, at irregular intervals.
_MIN_TRANSITIONS, _MIN_DISTINCT_INTERVALS = 16, 3
# Fewer distinct samples than this are recurring patterns, which new data would contain too, and not duplicates.
_MIN_DISTINCT_SAMPLES = 5
_MAX_CANDIDATES = 16
_MAX_ANCHOR_COLLISION_RATE = 0.01
# Where an anchor can be missed, each window gets several anchors and several links.
_REDUNDANT_ANCHOR_COUNT, _REDUNDANT_LINK_COUNT = 8, 4
_SHAPE_BINS_PER_RADIAN = 64
_PROBE_COUNT = 32
_RELATIVE_TOLERANCE = 1e-3


class Link(NamedTuple):
    """Sample `second` starts `shift` steps after the start of sample `first`."""

    first: int
    second: int
    shift: int


def find_links(samples: Samples) -> list[Link]:
    """Link duplicate samples, and windows that were cut from one recording.

    Args:
        samples: Arrays of shape `(time, channels)` with one dtype. An image is one step.

    Returns:
        Enough links to connect every detected overlap, directly or through other samples.

    Examples:
        >>> signal = np.random.default_rng(0).normal(size=(100, 1))
        >>> find_links([signal[start : start + 20] for start in (0, 10, 40, 60, 80, 40)])
        [Link(first=2, second=5, shift=0), Link(first=0, second=1, shift=10)]
    """
    tokens = [_hash_steps(sample) for sample in samples]
    codes = encode_values(np.array([sample_tokens.tobytes() for sample_tokens in tokens], object))
    originals = np.unique(codes, return_index=True)[1]
    if len(originals) < _MIN_DISTINCT_SAMPLES:
        return []
    samples, tokens = [samples[index] for index in originals.tolist()], [tokens[index] for index in originals.tolist()]
    links = _link_duplicates(codes, originals, tokens)
    overlaps = _link_equal_windows(samples, tokens) + _link_normalized_windows(samples)
    return links + [Link(int(originals[first]), int(originals[second]), shift) for first, second, shift in overlaps]


@cache
def _get_hash_factors(count: int, seed: int) -> Tokens:
    return np.random.default_rng(seed).integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)


def _hash_steps(sample: NDArray[Any]) -> Tokens:
    # A 64-bit word that ends in many zero bits would lose most of its entropy in the multiplication.
    words = np.ascontiguousarray(sample).view(f"u{min(sample.itemsize, 4)}")
    return np.asarray(np.einsum("tc,c->t", words, _get_hash_factors(words.shape[1], 0)))


def _hash_segments(tokens: Tokens, length: int) -> Tokens:
    """Hash every `length` consecutive tokens. Returns shape `(len(tokens) - length + 1,)`, or an empty array."""
    return np.correlate(tokens, _get_hash_factors(length, 1)) if len(tokens) >= length else tokens[:0]


def _link_duplicates(codes: Indices, originals: Indices, tokens: list[Tokens]) -> list[Link]:
    is_repeated = np.bincount(codes) > 1
    # An idle sensor gives the same constant window in unrelated recordings.
    constant_codes = [
        code for code in np.flatnonzero(is_repeated) if len(tokens[code]) > 1 and not np.ptp(tokens[code])
    ]
    if len(constant_codes) < _MIN_DISTINCT_SAMPLES:
        is_repeated[constant_codes] = False
    duplicates = np.flatnonzero(is_repeated[codes] & (originals[codes] != np.arange(len(codes))))
    return [Link(int(originals[codes[index]]), int(index), 0) for index in duplicates]


def _link_equal_windows(samples: Samples, tokens: list[Tokens]) -> list[Link]:
    if max(map(len, tokens)) < _MIN_DISTINCT_STEPS:
        return []
    length = max(_MIN_DISTINCT_STEPS, -(-_MIN_DISTINCT_VALUES // samples[0].shape[1]))
    first_changes = [_find_first_change(sample_tokens) for sample_tokens in tokens]
    has_missing = any(np.isnan(sample).any() for sample in samples)
    offsets = [
        {offset, *(_find_observed_offsets(sample, length) if has_missing else ())}
        for sample, offset in zip(samples, first_changes, strict=True)
    ]
    link_count = _REDUNDANT_LINK_COUNT if has_missing else 1
    links = list(_search_anchors(samples, tokens, offsets, length, _is_equal_segment, link_count))

    # The short anchors of a coarsely quantised signal collide, and their candidates exceed `_MAX_CANDIDATES`.
    long_length, max_length = length, np.median([len(sample_tokens) for sample_tokens in tokens]) / 2
    while 2 * long_length <= max_length and _has_colliding_anchors(tokens, first_changes, long_length):
        long_length *= 2
    if long_length > length:
        offsets = [{offset} for offset in first_changes]
        links += _search_anchors(samples, tokens, offsets, long_length, _is_equal_segment, link_count)
    return links


def _find_first_change(tokens: Tokens) -> int:
    """Return the step before the first change. It is the anchor's offset, since many windows start constant."""
    return max(int((tokens != tokens[0]).argmax()) - 1, 0) if len(tokens) else 0


def _find_observed_offsets(sample: NDArray[Any], length: int) -> list[int]:
    """Return the offsets of the first segments without NaN, for windows whose missing values differ."""
    is_missing = np.isnan(sample)
    missing_counts = np.cumsum(np.append(0, is_missing[:, ~is_missing.all(axis=0)].any(axis=1)))
    offsets = np.flatnonzero(missing_counts[length:] == missing_counts[:-length])
    return list(map(int, offsets[:: length // 2][:_REDUNDANT_ANCHOR_COUNT]))


def _has_colliding_anchors(tokens: list[Tokens], offsets: list[int], length: int) -> bool:
    anchors = {window[offset : offset + length].tobytes() for window, offset in zip(tokens, offsets, strict=True)}
    return len(anchors) < (1 - _MAX_ANCHOR_COLLISION_RATE) * len(tokens)


def _search_anchors(
    samples: Samples,
    tokens: list[Tokens],
    offsets: list[set[int]],
    length: int,
    is_match: Callable[[NDArray[Any], NDArray[Any]], bool],
    link_count: int,
) -> Iterator[Link]:
    """Link each window to those that start inside it, until `link_count` of them extend to its end."""
    anchors: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for window, window_offsets in enumerate(offsets):
        for offset in sorted(window_offsets):
            for key in _hash_segments(tokens[window][offset : offset + length], length).tolist():
                anchors[key].append((window, offset))
    # A filter on the keys' top bits rejects most positions without a dictionary lookup.
    bit_count = min(len(anchors).bit_length() + 8, 26)
    is_anchor_prefix, prefix_shift = np.zeros(2**bit_count, bool), np.uint64(64 - bit_count)
    is_anchor_prefix[np.fromiter(anchors, np.uint64) >> prefix_shift] = True

    for window, sample in enumerate(samples):
        keys = _hash_segments(tokens[window], length)
        candidates = _generate_candidates(window, keys, is_anchor_prefix[keys >> prefix_shift], anchors)
        remaining_count = link_count
        for other, shift in islice(candidates, _MAX_CANDIDATES):
            segment = sample[shift : shift + len(samples[other])]
            if is_match(segment, samples[other][: len(segment)]):
                yield Link(window, other, shift)
                # A window that extends to the end of this one contains all later overlaps too.
                remaining_count -= bool(shift and shift + len(segment) == len(sample))
                if not remaining_count:
                    break


def _generate_candidates(
    window: int, keys: Tokens, may_be_anchor: NDArray[np.bool_], anchors: dict[int, list[tuple[int, int]]]
) -> Iterator[tuple[int, int]]:
    """Yield each distinct `(other window, shift)` at which another window's anchor occurs in `window`."""
    seen = set()
    for position in may_be_anchor.nonzero()[0].tolist():
        for other, offset in islice(anchors.get(int(keys[position]), ()), _MAX_CANDIDATES):
            if other != window and offset <= position and (candidate := (other, position - offset)) not in seen:
                seen.add(candidate)
                yield candidate


def _is_equal_segment(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Return whether two segments are equal wherever both are observed, and too varied for that to be chance."""
    is_equal = first == second
    if not is_equal.all():
        if not (is_equal | np.isnan(first) | np.isnan(second)).all():
            return False
        first = np.where(is_equal, first, np.nan)
    head = first[: 2 * _MIN_DISTINCT_VALUES]
    return _is_varied(head) or _is_varied(first) or _has_irregular_transitions(first)


def _is_varied(segment: NDArray[Any]) -> bool:
    values = np.sort(segment[segment == segment])
    return bool(
        np.count_nonzero(values[1:] != values[:-1]) + 1 >= _MIN_DISTINCT_VALUES
        and len(set(_hash_steps(segment).tolist())) >= _MIN_DISTINCT_STEPS
    )


def _has_irregular_transitions(segment: NDArray[Any]) -> bool:
    transitions = np.flatnonzero(((segment[1:] > segment[:-1]) | (segment[1:] < segment[:-1])).any(axis=1))
    # Among n windows, a chance match grows to 2 log2(n) binary steps, so the segment must be long as well.
    is_long = len(transitions) >= _MIN_TRANSITIONS and len(segment) >= 3 * _MIN_TRANSITIONS
    return is_long and len(set(np.diff(transitions).tolist())) >= _MIN_DISTINCT_INTERVALS


def _link_normalized_windows(samples: Samples) -> list[Link]:
    """Link windows that were each centred or standardised after they were cut, and so share no value."""
    probes = [sample.astype(np.float64) for sample in samples[:: len(samples) // _PROBE_COUNT + 1]]
    probes = [probe for probe in probes if np.isfinite(probe).all() and np.ptp(probe, axis=0).any()]
    if len(probes) < _MIN_DISTINCT_SAMPLES or min(map(len, probes)) < 2 * _MIN_DISTINCT_VALUES:
        return []
    is_scaled = _is_invariant(probes, np.std, np.ptp)
    if not (is_scaled or _is_invariant(probes, np.mean, np.min, np.median, lambda probe, axis: probe[0])):
        return []
    channel = np.count_nonzero(np.concatenate([np.diff(probe, axis=0) for probe in probes]), axis=0).argmax()
    tokens = [_quantize_shape(sample[:, channel]) for sample in samples]
    length = _MIN_DISTINCT_VALUES
    offsets = [{offset, offset + length} for offset in map(_find_first_change, tokens)]
    is_match = partial(_is_affine_segment, is_scaled=is_scaled)
    return list(_search_anchors(samples, tokens, offsets, length, is_match, _REDUNDANT_LINK_COUNT))


def _is_invariant(probes: Samples, *statistics: Callable[..., Any]) -> bool:
    """Return whether one of the statistics, by channel or over all channels, is the same in every probe."""
    tolerance = _RELATIVE_TOLERANCE * np.mean([probe.std(axis=0).mean() for probe in probes])
    return any(
        np.median(np.ptp([statistic(probe, axis=axis) for probe in probes], axis=0)) < tolerance
        for statistic in statistics
        for axis in (0, None)
    )


def _quantize_shape(signal: NDArray[Any]) -> Tokens:
    """Quantise the angle between consecutive differences, which no offset and no positive scale changes."""
    differences = np.nan_to_num(np.diff(signal.astype(np.float64)))
    # The offset of 1/3 keeps the angles of equal and of zero differences away from the edges of the bins.
    return (_SHAPE_BINS_PER_RADIAN * (np.arctan2(differences[1:], differences[:-1]) + 4) + 1 / 3).astype(np.uint64)


def _is_affine_segment(first: NDArray[Any], second: NDArray[Any], *, is_scaled: bool) -> bool:
    """Return whether two segments are equal up to an offset, and with `is_scaled` a scale, for each channel."""
    is_observed = np.isfinite(first + second).all(axis=1)
    if is_observed.sum() < 2 * _MIN_DISTINCT_VALUES:
        return False
    segments = np.stack([first[is_observed], second[is_observed]], dtype=np.float64)
    segments -= segments.mean(axis=1, keepdims=True)
    scales = segments.std(axis=1, keepdims=True)
    segments /= np.maximum(scales if is_scaled else scales.max(axis=0), np.finfo(np.float64).tiny)
    if np.abs(segments[0] - segments[1]).max() > _RELATIVE_TOLERANCE:
        return False
    # Any two straight lines, and any two step functions, are affine images of each other.
    return len(np.unique(np.diff(segments[0], axis=0).round(2), axis=0)) >= _MIN_DISTINCT_VALUES
