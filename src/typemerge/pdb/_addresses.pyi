from collections.abc import Callable

from typemerge._base.files import Buffer

NO_CONTRIBUTION: bytes
CONTRIBUTION_SIZE: int
FPO_SIZE: int
FRAME_DATA_SIZE: int
FRAME_PROGRAM: int

def sort_contributions(data: Buffer) -> bytes: ...
def move_frame_programs(data: bytearray, strings: dict[int, bytes], add_string: Callable[[bytes], int]) -> None: ...
def sort_frames(data: Buffer, entry_size: int) -> bytes: ...
