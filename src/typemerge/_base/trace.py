"""Spans as Chrome trace JSON, which Perfetto and speedscope open."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from typemerge._base.spans import Span
from typemerge._base.text import printable

OPENING = '{"traceEvents":['
JSON_VERSION = 1


def chrome_trace(spans: Sequence[Span]) -> bytes:
    """Each span is a complete event. `args` holds its position, its parent's, and its input.

    Both ends are cut to whole microseconds: with fractions, rounding would let a span overlap the next.
    """
    # There are several events for each input, and `json` takes longer to import than this takes for a small link.
    quoted = cache(_quoted)
    events = [
        f'{{"name":{quoted(name)},"ph":"X","pid":1,"tid":{thread},"ts":{start // 1000},'
        f'"dur":{end // 1000 - start // 1000},"args":{{"id":{position},"parent":{"null" if parent is None else parent},'
        f'"detail":{quoted(source or "")}}}}}'
        for position, (name, start, end, thread, parent, source) in enumerate(spans)
    ]
    events.append(_naming("process_name", 0, "typemerge"))
    for thread in sorted({span.thread for span in spans}):
        events.append(_naming("thread_name", thread, f"worker {thread}" if thread else "main"))
    return (OPENING + ",\n".join(events) + f'],"version":{JSON_VERSION}}}\n').encode()


def _naming(kind: str, thread: int, name: str) -> str:
    return f'{{"name":"{kind}","ph":"M","pid":1,"tid":{thread},"args":{{"name":"{name}"}}}}'


def _quoted(text: str) -> str:
    """`printable` leaves no control character and no lone surrogate, so only these two need escaping."""
    return '"' + printable(text).replace("\\", "\\\\").replace('"', '\\"') + '"'
