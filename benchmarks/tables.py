"""The tables of docs/benchmarks.md: which jobs each has, how their rows read, and writing them in."""

import re
import statistics
from fnmatch import fnmatch
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
# A job belongs to the first table that has a pattern for its name.
TABLES = {
    "standing": [
        *("tall", "categories", "pixels", "sparse", "multinomial", "middling", "predict-array"),
        *("ten-labels", "rare-levels", "command-threshold-100", "command-readme"),
    ],
    "models": ["mixed*", "conditional*", "survey", "scorecard", "validate*", "impute*", "monitor*"],
    "curves": ["curves*", "ebm-*"],
    "waits": ["wait-*"],
    "fits": ["medium", "small-*", "awkward-*", "probit*", "cloglog", "wide", "lasso-path", "strength*"],
    "statistics": ["effects", "profile", "screen*", "sweep", "auc", "bootstrap"],
    "commands": ["command-*", "predict-*", "report-*", "app*"],
    "scale": ["*"],
}
ONE_SHAPE = ("Workload", "oddsmith", "Fastest peer", "Ratio", "Target")
SEVERAL_SHAPES = ("Workload", "oddsmith", "Fastest peer", "Median", "Worst", "Target")


def table_of(job):
    return next(
        name for name, patterns in TABLES.items() if any(fnmatch(job.name, each) for each in patterns)
    )


def seconds_text(seconds):
    if seconds < 1e-4:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1000:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s"


def duration(timing):
    parts = [] if timing.seconds is None else [seconds_text(timing.seconds)]
    parts += [f"({remark})" for remark in (timing.quality, timing.problem) if remark]
    return " ".join(parts)


class Outcome:
    """The timings of one shape, with the fastest peer that counts put first."""

    def __init__(self, timings):
        self.ours = next((timing for timing in timings if timing.name == "oddsmith"), None)
        self.peers = [timing for timing in timings if timing is not self.ours]
        self.peers.sort(key=lambda timing: (timing.problem is not None, timing.seconds or 0))
        self.ratio = None
        if self.ours and self.peers and not self.ours.problem and not self.peers[0].problem:
            self.ratio = self.peers[0].seconds / self.ours.seconds

    def times(self):
        """Ours, and then each peer's."""
        peers = [f"{peer.name} {duration(peer)}" for peer in self.peers]
        return [duration(self.ours) if self.ours else "", *(peers or [""])]


def ratio_text(ratio, target):
    if ratio is None:
        return ""
    return f"{ratio:.1f}x" if ratio >= target else f"**{ratio:.1f}x**"


def workload_row(job, outcomes, columns):
    """The times are the median shape's. If any shape has no ratio, the row shows that one, and no ratio."""
    failed = [each for each in outcomes if each.ratio is None]
    ranked = failed or sorted(outcomes, key=lambda each: each.ratio)
    median = ranked[statistics.median_low(range(len(ranked)))]
    shown = [median, ranked[0]] if columns == SEVERAL_SHAPES else [median]
    ratios = [ratio_text(each.ratio, job.target) for each in shown]
    return job.title, *median.times()[:2], *ratios, f"{job.target:g}x"


def line(cells):
    return "| " + " | ".join(cells) + " |"


def publish(cells):
    """Put a row in place of the page's row with the same title, and say whether it has one."""
    pattern = f"^{re.escape(line(cells[:1]))}.*$"
    text, found = re.subn(
        pattern, lambda _: line(cells), PAGE.read_text("utf-8"), count=1, flags=re.MULTILINE
    )
    PAGE.write_text(text, "utf-8")
    return bool(found)
