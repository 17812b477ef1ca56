from typemerge._base.files import Buffer
from typemerge._placement._table import SectionTable
from typemerge._placement.from_map._index import MapIndex
from typemerge._placement.from_map._sections import Sections
from typemerge.coff._layout import ImageLayout

def table_of(obj: Sections) -> SectionTable: ...
def table_from_saved(data: Buffer, image: ImageLayout, map: MapIndex, owner: int) -> SectionTable | None: ...
