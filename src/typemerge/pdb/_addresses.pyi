from collections.abc import Mapping

from typemerge._base.files import Buffer
from typemerge._placement._sections import Placement

NO_CONTRIBUTION: bytes
CONTRIBUTION_SIZE: int
FPO_SIZE: int
FRAME_DATA_SIZE: int

def contributions_of(placement: Placement, module: int) -> bytes: ...
def sort_contributions(data: Buffer) -> bytes: ...
def move_frame_programs(data: bytearray, strings: dict[int, bytes], names: Mapping[bytes, int]) -> None: ...
def sort_frames(data: Buffer, entry_size: int) -> bytes: ...
