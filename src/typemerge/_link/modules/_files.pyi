from collections.abc import Callable
from typing import final

@final
class SourceFiles:
    def __init__(self, add: Callable[[bytes], int]) -> None: ...
