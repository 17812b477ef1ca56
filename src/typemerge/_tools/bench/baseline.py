"""A recording: the runs of a link, with what was linked and where. Saved as JSON, it is a baseline."""

import json
import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from xxhash import xxh3_128

from typemerge._base.errors import InputError
from typemerge._base.files import open_input
from typemerge._base.pipeline import worker_count
from typemerge._base.typed_json import reader_of
from typemerge._base.version import VERSION
from typemerge._tools.bench.series import Run, Series

FORMAT = "typemerge bench link"
JSON_VERSION = 1
MOST_RUNS = 4000  # Comparing takes memory for every pair of runs.

_INTEGERS = range(1 - (1 << 63), 1 << 63)


class Recording(NamedTuple):
    machine: Mapping[str, str]
    fingerprint: str  # Of the inputs' contents in order, whatever their names. Empty if none were named.
    options: list[str]
    link: Series
    against: Series | None
    prepare: Sequence[str] = ()  # The commands that ran before each run.

    def as_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "version": JSON_VERSION,
            "typemerge": VERSION,
            **self._asdict(),
            "prepare": list(self.prepare),
            "link": self.link.as_json(),
            "against": self.against and self.against.as_json(),
        }

    def differences(self, baseline: "Recording") -> list[str]:
        """What, besides typemerge itself, may explain a change since the baseline."""
        found = []
        if self.fingerprint != baseline.fingerprint:
            found.append("the baseline was taken on different inputs")
        if self.options != baseline.options:
            found.append(f"the baseline was taken with different options ({' '.join(baseline.options) or 'none'})")
        elif self.link.command != baseline.link.command:
            found.append(f"the baseline timed a different command ({baseline.link.command})")
        if list(self.prepare) != list(baseline.prepare):
            found.append(f"the baseline was taken with a different --prepare ({'; '.join(baseline.prepare) or 'none'})")
        was = baseline.machine
        if changes := [
            f"{key} was {was.get(key)}, is {now}" for key, now in self.machine.items() if was.get(key) != now
        ]:
            found.append(f"the baseline was taken on a different machine ({'; '.join(changes)})")
        return found


def describe_machine() -> dict[str, str]:
    """The host's name is left out: in CI it is new each time, on the same kind of machine."""
    processor = ""
    with suppress(OSError), open("/proc/cpuinfo", errors="replace") as lines:
        processor = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "")
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": processor or platform.processor(),
        "cores": str(worker_count(None)),
        "python": ".".join(platform.python_version_tuple()[:2]),
    }


def fingerprint(paths: Iterable[str]) -> str:
    whole = xxh3_128()
    for path in paths:
        whole.update(xxh3_128(open_input(path)[1]).digest())
    return whole.hexdigest()


def read_baseline(path: str) -> Recording:
    """Only the runs are read. Every median is computed from them again, and impossible ones are rejected again."""
    advice = "write one with 'typemerge bench link --save'"
    if not os.path.lexists(path):
        raise InputError(f"{path}: no such baseline; {advice}")
    data = bytes(open_input(path)[1])
    try:
        saved = json.loads(data)
        if saved["format"] != FORMAT:
            raise ValueError(saved["format"])
        if (version := reader_of(int)(saved["version"])) != JSON_VERSION:
            raise InputError(
                f"{path}: the baseline has version {version}, and only {JSON_VERSION} can be read; {advice}"
            )
        found: Recording = reader_of(Recording, _INTEGERS)(saved)
        if not 0 < len(found.link.runs) == len((found.against or found.link).runs) <= MOST_RUNS:
            raise ValueError("too many runs, or none, or they do not pair up")
        for series in filter(None, (saved["link"], saved["against"])):
            if not all({*Run._fields} <= {*run} for run in series["runs"]):  # A warm-up would pass for a run.
                raise ValueError("a run lacks a field")
        return found
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(f"{path}: not a baseline, or a damaged one; {advice}") from None
