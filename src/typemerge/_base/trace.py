"""Spans as Chrome trace JSON, which Perfetto and speedscope open."""

from __future__ import annotations

import json
from collections.abc import Sequence

from typemerge._base.spans import Span


def chrome_trace(spans: Sequence[Span]) -> bytes:
    """Each span is a complete event, in microseconds. `args` holds its position, its parent's, and its input."""
    events: list[dict[str, object]] = [
        {
            "name": span.name,
            "ph": "X",
            "pid": 1,
            "tid": span.thread,
            "ts": span.start_ns / 1000,
            "dur": span.duration_ns / 1000,
            "args": {"id": position, "parent": span.parent, **({"detail": span.input} if span.input else {})},
        }
        for position, span in enumerate(spans)
    ]
    events.append({"name": "process_name", "ph": "M", "pid": 1, "tid": 0, "args": {"name": "typemerge"}})
    for thread in sorted({span.thread for span in spans}):
        name = f"worker {thread}" if thread else "main"
        events.append({"name": "thread_name", "ph": "M", "pid": 1, "tid": thread, "args": {"name": name}})
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}, separators=(",", ":")).encode()
