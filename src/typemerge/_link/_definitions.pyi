from collections.abc import Callable

from typemerge._base.files import Buffer

def with_modules(
    data: Buffer,
    locate_name: Callable[[bytes], tuple[int, int] | None],
    locate_offset: Callable[[int], tuple[int, int] | None],
) -> bytes: ...
