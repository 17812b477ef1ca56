"""The limits of the format, as Microsoft's library applies them.

Read them through the module, so that tests can lower them.
"""

PAGES = 1 << 20
STREAMS = 0xFFFF  # Stream number 0xFFFF means none.
STREAM_BYTES = 0x7FFFFFFF  # Sizes and offsets are signed.
MODULES = 0xFFFE
FILES_PER_MODULE = 0xFFFF
LAST_INDEX = 0x0FFFFFFF


def too_long(stream: str) -> str:
    return f"the {stream} stream would pass the limit of {STREAM_BYTES:,} bytes"
