"""This process's peak resident memory. Uses only the standard library, for the baselines' environments."""

import re
import resource
from pathlib import Path

_STATUS = Path("/proc/self/status")


def read_peak_bytes() -> int:
    # On Linux, `ru_maxrss` starts at the parent's peak. On macOS it is in bytes.
    if not _STATUS.exists():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+) kB", _STATUS.read_text())
    return 1024 * int(kibibytes)


def reset_peak() -> int:
    """On Linux, lower the recorded peak to the present resident size. Returns the peak."""
    if _STATUS.exists():
        _STATUS.with_name("clear_refs").write_text("5")
    return read_peak_bytes()
