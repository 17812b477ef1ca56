from typemerge.coff.image import Image

class ImageLayout:
    def __init__(self, image: Image) -> None: ...
