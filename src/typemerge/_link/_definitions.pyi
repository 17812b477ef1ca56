from collections.abc import Callable

from typemerge.codeview._types import TypeRecords

def with_modules(
    ids: TypeRecords,
    locate_name: Callable[[bytes], tuple[int, int] | None],
    locate_offset: Callable[[int], tuple[int, int] | None],
) -> bytes: ...
