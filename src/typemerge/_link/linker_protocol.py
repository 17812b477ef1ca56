"""The linker as a link sees it. It has finished; the drop-in derives a class for one that is still at work."""

from collections.abc import Callable, Iterable, Sequence

from typemerge._base.session import Session
from typemerge._inputs.paths import InputPaths, expand_inputs
from typemerge._placement.report import LoadReport
from typemerge.coff.image import Image
from typemerge.coff.stamp import Stamp, plan_stamp


class Linker:
    """As for `typemerge link`, where the user has named all inputs and has linked the image, if there is one."""

    def __init__(self, session: Session, inputs: Sequence[str] = ()) -> None:
        self.session = session
        self._inputs = inputs

    def named_inputs(self) -> InputPaths:
        """The files that are known to be inputs before it has run."""
        return expand_inputs(self._inputs)

    def wait(self, meanwhile: Callable[[], None]) -> None:
        """Return when the image exists, and its map if there is to be one. If that takes time, call `meanwhile`."""

    def members_so_far(self) -> Iterable[tuple[str, str]]:
        """For `meanwhile`: the library and name of members as it loads them. Some may be missing, or come twice."""
        return ()

    def other_inputs(self) -> list[str]:
        """The files that it found by itself, such as default libraries."""
        return []

    def load_report(self) -> LoadReport | None:
        """What it has said of the objects that it loaded. None if we did not run it."""
        return None

    def plan_stamp(self, image: Image, pdb_path: str) -> Stamp:
        return plan_stamp(image, pdb_path)

    def report_gap(self, message: str) -> None:
        """The PDB will lack something that the linker's own would have."""
        self.session.warn(message)

    def report_odd_subsection(self, message: str) -> None:
        """A loose object has a part that holds nothing for a PDB, and that the linker might warn of."""

    def report_no_types(self, message: str) -> None:
        """Objects have no CodeView, so no PDB could describe them."""
        self.session.warn(message)
