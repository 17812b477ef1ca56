"""`typemerge odr`: finds types that have one name and different layouts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from typemerge._base.files import StrPath
from typemerge._base.results import Result
from typemerge._base.session import Session
from typemerge._tools.explain.conflicts import Conflict, ConflictSearch
from typemerge._tools.explain.loading import Holder, load
from typemerge._tools.explain.names import matcher
from typemerge._tools.explain.superseded import without_old_definitions


@dataclass(frozen=True, kw_only=True, eq=False)
class OdrResult(Result):
    conflicts: tuple[Conflict, ...]
    c_namesakes: tuple[Conflict, ...]  # C allows these.
    ignored: tuple[str, ...]
    definitions: int
    old_definitions: int  # Those that type servers keep from before an edit. They are not compared.
    warnings: tuple[str, ...]

    _IN_JSON = ("definitions", "old_definitions", "conflicts", "c_namesakes", "ignored", "warnings")


def odr(
    inputs: StrPath | Iterable[StrPath],
    *,
    ignore: str | Iterable[str] = (),
    search_paths: StrPath | Iterable[StrPath] = (),
    strict: bool = False,
    jobs: int | None = None,
    on_warning: Callable[[str], None] | None = None,
    on_progress: Callable[[str, int, int], None] | None = None,
) -> OdrResult:
    """Find the types in `inputs` that have one name and different layouts. Conflicts are returned, not raised.

    Args:
        inputs: Objects, libraries and PDBs, with wildcards and `@file` as on the command line.
        ignore: Leave out the types with such names, in which * and ? are wild.
        search_paths, strict, jobs, on_warning, on_progress: As for `link`.
    """
    session = Session(jobs, strict, on_warning, on_progress)
    is_ignored = matcher(ignore)
    holders: list[Holder] = []
    loaded = load(session, inputs, search_paths, holders.append, keep_lone_pdb=True)
    holders, old = without_old_definitions(loaded.catalog, holders)
    found = sorted(ConflictSearch(loaded, holders).conflicts(), key=lambda pair: pair[0].name)
    reported = [(conflict, fails) for conflict, fails in found if not is_ignored(conflict.name)]
    return OdrResult(
        conflicts=tuple(conflict for conflict, fails in reported if fails),
        c_namesakes=tuple(conflict for conflict, fails in reported if not fails),
        ignored=tuple(conflict.name for conflict, _ in found if is_ignored(conflict.name)),
        definitions=int(loaded.catalog.defined.sum()),
        old_definitions=loaded.old_definitions + len(old),
        warnings=tuple(session.warnings),
        files_read=tuple(session.files_read),
    )
