"""How much memory this process can still use, and keeping what it has used."""

import os
import re
from functools import cache
from pathlib import Path

import numpy as np

_UNKNOWN = 8 << 30
_KEPT_BYTES = 16 << 20


@cache
def keep_freed_arrays() -> None:
    """Lets each pass reuse the last one's memory. Faulting it in afresh can be a third of a fit.

    glibc hands freed memory straight back to the system, until the process has freed one large block: see
    the dynamic threshold in mallopt(3). This block is never touched, so it costs nothing.
    """
    np.empty(_KEPT_BYTES, np.uint8)


def available_memory() -> int:
    """In bytes: what the machine has free, or a container's limit if that is lower."""
    limits = [int(text) for text in map(_text, _limit_files()) if text.strip().isdecimal()]
    if free := re.search(r"MemAvailable:\s+(\d+) kB", _text(Path("/proc/meminfo"))):
        return min(1024 * int(free[1]), *limits, 1 << 62)
    if hasattr(os, "sysconf"):
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2
    return _UNKNOWN


def _limit_files() -> list[Path]:
    """A limit on any control group above this process binds it too."""
    files = []
    for line in _text(Path("/proc/self/cgroup")).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            folders = [Path(group.lstrip("/")), *Path(group.lstrip("/")).parents]
            files += [Path("/sys/fs/cgroup", controllers, folder, name) for folder in folders]
    return files


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
