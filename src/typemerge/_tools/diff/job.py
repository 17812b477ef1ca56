"""The passes of `typemerge diff`, and its result."""

import os
from collections.abc import Callable, Iterator
from dataclasses import field
from functools import partial
from itertools import chain, islice
from typing import Literal, NamedTuple

import numpy as np

from typemerge._base.errors import InputError, UsageError
from typemerge._base.files import StrPath
from typemerge._base.results import JobResult
from typemerge._base.session import Session
from typemerge._base.text import some
from typemerge._tools.dia.compare import missing_facts
from typemerge._tools.dia.facts import Fact, read_facts
from typemerge._tools.diff.compare import compare_definitions, compare_rows, is_allowed
from typemerge._tools.diff.contents import Contents, Described, Referent
from typemerge._tools.diff.shifts import undo_shift

_DEEPEST = 1000  # Records may form a cycle.


class Difference(NamedTuple):
    change: Literal["changed", "only_a", "only_b"]
    kind: str  # Of the symbol or type record: S_LOCAL, LF_STRUCTURE.
    name: str
    scope: str  # The procedure that it is in, if any.
    module: str  # Empty for a global symbol and for a type.
    index_a: int | None  # The index that differs, as each PDB numbers it.
    index_b: int | None
    within: str  # The innermost named type or function that holds the difference, if any.


class AddressDifference(NamedTuple):
    """A `Difference` with the addresses, in a comparison of those. Its indices are None if the types are equal."""

    change: Literal["changed", "only_a", "only_b"]
    kind: str  # Also "line", "frame", "section", or "DIA" and the topic of a fact.
    name: str  # For a line, its file and number.
    scope: str
    module: str
    index_a: int | None
    index_b: int | None
    within: str  # For a fact of DIA's, its details.
    address_a: str  # Section and offset as in a map; for a frame, section or fact, from the image's base. May be empty.
    address_b: str
    name_b: str  # Only for a line that has changed.


class DiffResult(JobResult):
    a: str
    b: str
    # "types" if neither PDB describes an image: the symbols and all named records.
    compared: Literal["symbols", "types", "addresses"]
    count_a: int
    count_b: int
    changed: int
    only_a: int
    only_b: int
    changed_definitions: int  # Of types that symbols reach through a forward declaration.
    defined_only_a: int  # Such types that only one PDB defines. They do not count as differences.
    defined_only_b: int
    allowed_a: int  # What only one has, and linkers are known to differ in. These do not count as differences.
    allowed_b: int
    dia_facts: int | None  # How many DIA finds in the first PDB, if it was asked.
    dia_missing: int  # How many of them it does not find in the second.
    differences: tuple[Difference | AddressDifference, ...] = field(repr=False)  # The first few.

    _IN_JSON = (
        "a", "b", "equal", "compared", "count_a", "count_b", "changed", "only_a", "only_b", "changed_definitions",
        "defined_only_a", "defined_only_b", "allowed_a", "allowed_b", "dia_facts", "dia_missing", "differences",
        "warnings",
    )  # fmt: skip

    @property
    def total(self) -> int:
        return self.changed + self.only_a + self.only_b + self.changed_definitions + self.dia_missing

    @property
    def equal(self) -> bool:
        return not self.total


def diff(
    a: StrPath,
    b: StrPath,
    *,
    addresses: bool = False,
    dia: bool = False,
    limit: int = 20,
    strict: bool = False,
    on_warning: Callable[[str], None] | None = None,
) -> DiffResult:
    """Compare the types of the symbols in two PDBs, whatever their numbering.

    Args:
        a, b: The PDBs. If neither describes an image, all their definitions are compared too.
        addresses: Also compare addresses, lines, publics and thunks, and leave out what has no real address.
        dia: As `addresses`, and also count each fact that Microsoft's reader finds in `a` and not in `b`.
        limit: How many differences to describe. All are counted.
        strict, on_warning: As for `link`.

    Raises `TypemergeError` if a file cannot be read.
    """
    if limit < 0:
        raise UsageError(f"the limit must be at least 0, not {limit}")
    session = Session(1, strict, on_warning)
    addresses |= dia
    a, b = os.fspath(a), os.fspath(b)
    first, second = (Contents(path, session.warn, addresses) for path in (a, b))
    has_image = bool(first.sections or second.sections)
    addresses &= has_image
    if addresses and not (first.sections and second.sections):
        raise InputError(f"{b if first.sections else a}: describes no image, so it has no addresses to compare")
    if has_image:
        defined_a, defined_b, alone = compare_definitions(first, second)
    else:  # The types are what such a PDB is for, and its few symbols lead to only some of them.
        defined_a, defined_b, alone = first.rows[:0], second.rows[:0], (0, 0)
        first.add_named_records()
        second.add_named_records()
    if addresses:
        undo_shift(first, second)
    changed_a, changed_b, unpaired_a, unpaired_b = compare_rows(first.rows, second.rows)
    only_a = unpaired_a[~is_allowed(first, unpaired_a, second)] if addresses else unpaired_a
    only_b = unpaired_b[~is_allowed(second, unpaired_b, first)] if addresses else unpaired_b
    dia_facts, missing = _ask_dia(a, b, session) if dia else (None, [])
    differences = chain(
        # Definitions come first: a changed one is often the cause of all the rest.
        map(partial(_explain, first, second), chain(defined_a, changed_a), chain(defined_b, changed_b)),
        _unpaired(map(first.describe, only_a), map(second.describe, only_b)),
        map(_from_fact, missing),
    )
    listed = tuple(islice(differences, limit))
    return DiffResult(
        a=a,
        b=b,
        compared="addresses" if addresses else "symbols" if has_image else "types",
        count_a=len(first.rows),
        count_b=len(second.rows),
        changed=len(changed_a),
        only_a=len(only_a),
        only_b=len(only_b),
        changed_definitions=len(defined_a),
        defined_only_a=alone[0],
        defined_only_b=alone[1],
        allowed_a=len(unpaired_a) - len(only_a),
        allowed_b=len(unpaired_b) - len(only_b),
        dia_facts=dia_facts,
        dia_missing=len(missing),
        differences=listed if addresses else tuple(Difference._make(one[: len(Difference._fields)]) for one in listed),
        warnings=tuple(session.warnings),
        files_read=(a, b),
    )


def _ask_dia(a: str, b: str, session: Session) -> tuple[int, list[Fact]]:
    facts_a, facts_b = read_facts([a, b])
    for path, facts in ((a, facts_a), (b, facts_b)):
        if errors := sorted(fact for fact in facts if fact.topic == "error"):
            if not errors[0].module:
                raise InputError(f"{path}: {errors[0].error_text}")
            session.warn(f"{path}: {some([fact.module for fact in errors])}: {errors[0].error_text}")
    return len(facts_a), missing_facts(facts_a, facts_b)


def _from_fact(fact: Fact) -> AddressDifference:
    names = f"DIA {fact.topic}", fact.name, fact.scope, fact.module
    address = f"{fact.address:#x}" if fact.address else ""
    return AddressDifference("only_a", *names, None, None, fact.detail, address, "", "")


def _unpaired(only_a: Iterator[Described], only_b: Iterator[Described]) -> Iterator[AddressDifference]:
    for a in only_a:
        yield AddressDifference("only_a", a.kind, a.name, a.scope, a.module, _index(a), None, "", a.address, "", "")
    for b in only_b:
        yield AddressDifference("only_b", b.kind, b.name, b.scope, b.module, None, _index(b), "", "", b.address, "")


def _index(described: Described) -> int | None:
    return described.referents[0].type_index if described.referents else None


def _explain(first: Contents, second: Contents, row_a: np.void, row_b: np.void) -> AddressDifference:
    """Walk down both types, always along the first reference that differs."""
    a, b = first.describe(row_a), second.describe(row_b)
    top = step = _first_unequal(a, b)
    within = ""
    for _ in range(_DEEPEST):
        if step is None or step[0].position is None or step[1].position is None:
            break
        record_a, record_b = first.record(step[0].position), second.record(step[1].position)
        if (record_a.kind, record_a.name) != (record_b.kind, record_b.name):
            break
        within, step = record_a.name or within, _first_unequal(record_a, record_b)
    indices: tuple[int | None, int | None] = None, None
    if top:
        indices = top[0].type_index, top[1].type_index
    elif len(a.referents) != len(b.referents):
        indices = _index(a), _index(b)
    places = a.address, b.address, b.name if b.name != a.name else ""
    return AddressDifference("changed", a.kind, a.name, a.scope, a.module, *indices, within, *places)


def _first_unequal(a: Described, b: Described) -> tuple[Referent, Referent] | None:
    """None also if the lists differ in length, as then their entries need not correspond."""
    if len(a.referents) != len(b.referents):
        return None
    return next(((x, y) for x, y in zip(a.referents, b.referents, strict=True) if x.digest != y.digest), None)
