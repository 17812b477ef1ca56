"""The warnings that a caller may treat differently from the rest."""

from enum import Enum, auto


class WarningKind(Enum):
    OTHER = auto()
    MISSING_TYPES = auto()  # A type server or /Yc object is nowhere, so a linker would lose those types too.
    MISSING_LIBRARY_TYPES = auto()  # The same, where only members of libraries need it.
    DUPLICATE_DEFINITION = auto()  # Under /force:multiple. A linker's PDB also gives the loser the winner's address.
    LARGE_PAGES = auto()


class Notice(str):
    """A warning's text with its kind, so that no policy rests on the text. A plain text is of the kind `OTHER`."""

    kind: WarningKind
    option_hint: str  # Advice that names an option of our own commands, which the drop-in does not take.

    def __new__(cls, kind: WarningKind, text: str, option_hint: str = "") -> "Notice":
        notice = super().__new__(cls, text + option_hint)
        notice.kind, notice.option_hint = kind, option_hint
        return notice
