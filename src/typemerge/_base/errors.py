"""The exceptions. All that reach a caller derive from `TypemergeError` and read as one printable line."""

from typemerge._base.text import printable


class TypemergeError(Exception):
    """A job failed for a reason that the user can act on."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class UsageError(TypemergeError):
    """The arguments contradict each other or are out of range."""


class InputError(TypemergeError):
    """An input is missing, malformed, or of a kind that cannot be used."""

    def detached(self) -> "InputError":
        """A copy that is safe to keep. The original's traceback and context keep the input mapped and open."""
        return InputError(str(self))


class OutputError(TypemergeError):
    """An output cannot be written. What was at its path before is still there."""


class BlockedOutputError(OutputError):
    """The disk is full, or another program holds the file. No other writer would do better."""


class LimitError(TypemergeError):
    """The result would pass a limit of the PDB format."""


class Malformed(Exception):
    """A fault in a buffer, raised by code that does not know which file the buffer came from."""

    def __init__(self, offset: int, cause: str) -> None:
        super().__init__(offset, cause)
        self.offset = offset
        self.cause = cause

    def within(self, file: str, part: str = "", base: int = 0) -> InputError:
        """Name the file and the section or stream, in which the buffer starts at `base`."""
        place = f"{part}+" if part else "offset "
        return InputError(f"{file}: {place}{base + self.offset:#x}: {self.cause}")


class faults_in:
    """Turns a `Malformed` from its `with` block into the `InputError` that names this place.

    It is a class because `contextlib` would slow every link that the drop-in passes on.
    """

    def __init__(self, file: str, part: str = "", base: int = 0) -> None:
        self._place = file, part, base

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, fault: BaseException | None, traceback: object) -> None:
        if isinstance(fault, Malformed):
            raise fault.within(*self._place) from None


def describe(error: OSError) -> str:
    """The cause of an operating-system error, without the number and path that `str` adds."""
    cause = error.strerror or str(error)
    return cause[:1].lower() + cause[1:]
