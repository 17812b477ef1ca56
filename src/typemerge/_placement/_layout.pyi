from typing import final

from typemerge.coff.image import Image

@final
class ImageLayout:
    def __init__(self, image: Image) -> None: ...
