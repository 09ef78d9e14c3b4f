"""Hold-out and cross-validation splits in which no subject and no step of a recording is on both sides.

`train`, early stopping, calibration and `compare` all split here. This package imports neither pandas nor torch.
"""

from gatewise.data.splitting.cross_validation import make_folds
from gatewise.data.splitting.folds import MAX_FOLDS, MIN_UNITS, Folds
from gatewise.data.splitting.holdout import Split, hold_out
from gatewise.data.splitting.overlaps import find_leaked_samples, find_span_overlaps
from gatewise.data.splitting.series import make_series_folds

__all__ = [
    "MAX_FOLDS",
    "MIN_UNITS",
    "Folds",
    "Split",
    "find_leaked_samples",
    "find_span_overlaps",
    "hold_out",
    "make_folds",
    "make_series_folds",
]
