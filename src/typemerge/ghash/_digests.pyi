from collections.abc import Callable

from typemerge._base.files import Buffer
from typemerge.codeview._types import TypeRecords
from typemerge.ghash._memo import DigestMemo

KERNEL_WIDTHS: dict[str, int]  # The functions that run without Python, and their whole digests' sizes.

def hash_bytes(data: Buffer, function: str | Callable[[bytes], bytes], width: int) -> bytes: ...
def hash_records(
    records: TypeRecords,
    function: str | Callable[[bytes], bytes],
    width: int,
    borrowed: Buffer = b"",
    fold_shapes: bool = False,
    memo: DigestMemo | None = None,
) -> bytearray | None: ...
