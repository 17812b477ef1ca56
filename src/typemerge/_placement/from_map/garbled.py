"""Looks for names outside ASCII among the inputs of link.exe. If there are any, `true_names.py` mends the map's."""

from collections.abc import Callable

from typemerge._base.errors import faults_in
from typemerge._base.pipeline import Task
from typemerge._base.session import Session
from typemerge._base.text import decode, encode
from typemerge._inputs.objects import InputObject, Scan, distinct
from typemerge._placement.from_map._index import MapIndex
from typemerge._placement.from_map._lines import MapPart
from typemerge._placement.from_map._names import has_only_ascii_names
from typemerge._placement.from_map._sections import Sections
from typemerge._placement.from_map.linker_map import LinkerMap, Part
from typemerge._placement.owners import owner_key, owner_name, split_owner
from typemerge._placement.placer import LinkedImage
from typemerge.coff._object import ObjectFile


def find_spelling(
    session: Session, scan: Scan, map: LinkerMap, spellings: list[bytes], linked_image: LinkedImage
) -> Callable[[Part, MapPart], None] | None:
    """What mends each part of the map, or None if all names are in ASCII. `spellings` are those of the map's owners."""
    names = {obj: encode(owner_name(obj.library, obj.member)) for obj in distinct([*scan.objects, *scan.imports])}
    owners: dict[bytes, bytes] = {}
    if not b"".join((*names.values(), *spellings)).isascii():
        from typemerge._placement.from_map.true_names import true_owners

        owners = true_owners(spellings, list(dict.fromkeys(names.values())))
    listed: dict[str, list[bytes]] = {}
    for spelling in spellings:
        listed.setdefault(owner_key(*split_owner(decode(owners.get(spelling, spelling)))), []).append(spelling)
    linked = {
        obj: listed.get(key, [])
        for obj in distinct([*scan.objects, *(member for member in scan.imports if member.machine)])
        if (key := owner_key(obj.library, obj.member)) in listed or not obj.library
    }
    foreign = _with_other_names(session, list(linked))
    if not foreign and all(old == new for old, new in owners.items()):
        return None
    from typemerge._placement.from_map.true_names import Line, TrueNames, from_ansi

    garbled = {spelling for obj in foreign for spelling in linked[obj]}
    # A DLL's name also stands for its imports, which no object defines.
    imports = set(scan.imports)
    sound = {spelling for obj, own in linked.items() if obj not in imports for spelling in own} - garbled

    def is_in_doubt(owner: bytes) -> bool:
        return owner not in sound

    image, layout, directories, _ = linked_image
    lines = {}
    for part in map.parts:
        read = MapPart(map.file.view(part.offset, part.size), part.statics, layout, True)
        lines[part] = [Line(*line) for line in read.lines_of(is_in_doubt)]
    starts = {group: image.sections[group.section - 1].rva + group.offset for group in map.groups}
    groups = {group.name: range(start, start + group.size) for group, start in starts.items()}
    true_names = TrueNames(map.file.path, (line for own in lines.values() for line in own), groups, directories)
    for obj, own in linked.items():
        if obj in foreign or garbled.intersection(own):
            with faults_in(obj.name):
                true_names.add_object(Sections(ObjectFile(obj.view()), layout, MapIndex(), 0), own)
    true_names.finish()
    return lambda part, read: read.respell(
        is_in_doubt, [line.name or from_ansi(line.spelling) for line in lines[part]], owners
    )


def _with_other_names(session: Session, objects: list[InputObject]) -> set[InputObject]:
    found = set()

    def look(obj: InputObject) -> Task:
        with faults_in(obj.name):
            is_ascii = has_only_ascii_names(ObjectFile(obj.view()))
        yield
        if not is_ascii:
            found.add(obj)

    session.run("check names", objects, look, ("read", "note"), sum(obj.size for obj in objects))
    return found
