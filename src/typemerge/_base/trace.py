"""Spans as Chrome trace JSON, which Perfetto and speedscope open."""

from collections.abc import Sequence

from typemerge._base.spans import Span
from typemerge._base.text import printable

OPENING = '{"traceEvents":['
JSON_VERSION = 1


def chrome_trace(spans: Sequence[Span]) -> bytes:
    """Each span is a complete event. `args` holds its position, its parent's, and its input.

    Both ends are cut to whole microseconds: with fractions, rounding would let a span overlap the next.
    """
    import json  # Only a link that writes a trace pays for it.

    events = [
        {"name": printable(name), "ph": "X", "pid": 1, "tid": thread, "ts": start // 1000}
        | {"dur": end // 1000 - start // 1000, "args": {"id": at, "parent": parent, "detail": printable(source or "")}}
        for at, (name, start, end, thread, parent, source) in enumerate(spans)
    ]
    names = [("process_name", 0, "typemerge")]
    names += (("thread_name", n, f"worker {n}" if n else "main") for n in sorted({span.thread for span in spans}))
    events += ({"name": kind, "ph": "M", "pid": 1, "tid": n, "args": {"name": name}} for kind, n, name in names)
    return json.dumps({"traceEvents": events, "version": JSON_VERSION}, separators=(",", ":")).encode() + b"\n"
