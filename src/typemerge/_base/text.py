"""Names from inputs, which may hold any bytes, and the wording of counts."""

from collections.abc import Sequence


def decode(name: bytes) -> str:
    """CodeView names are UTF-8, but older tools wrote the build machine's code page; `encode` restores those."""
    return name.decode("utf-8", "surrogateescape")


def encode(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def printable(text: str) -> str:
    """Escape whatever could move a terminal's cursor, break a line or fail to encode."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else _escape(ord(c)) for c in text)


def _escape(code: int) -> str:
    if code < 0x100 or 0xDC80 <= code <= 0xDCFF:
        return f"\\x{code & 0xFF:02x}"
    return f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"


def base_name(path: str) -> str:
    """The last part of a path that was recorded on any system."""
    return path[max(path.rfind("/"), path.rfind("\\")) + 1 :]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], most: int = 3) -> str:
    """The first few of a list that may be long."""
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def json_text(value: object) -> str:
    """ASCII only, so that it reads the same in every code page."""
    import json

    return json.dumps(value, indent=2) + "\n"
