"""Microsoft's linker. It gets the user's command as it is, and behind that /DEBUG:NONE and what /DEBUG implies.

So it writes all its outputs in place, and the image is stamped there.
"""

import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from typemerge._base.errors import InputError, Malformed, UsageError, faults_in
from typemerge._base.files import file_identity, open_input
from typemerge._base.outputs import writing_to
from typemerge._base.text import base_name, decode
from typemerge._dropin.command_files import CommandFiles
from typemerge._dropin.link_exe_log import LinkExeLog, without_log
from typemerge._dropin.linker_kind import RESERVING_OBJECT, LinkerKind
from typemerge._dropin.running import Run
from typemerge._dropin.staging import scratch_folder, state_of
from typemerge._dropin.survey import objects_in, survey
from typemerge._placement.report import LoadedObject
from typemerge._request import LinkExeCommand
from typemerge.coff._object import ObjectFile
from typemerge.coff.features import features_of, pack_vc_feature
from typemerge.coff.identify import LTCG_CLASS, FileKind
from typemerge.coff.image import Image, read_image
from typemerge.coff.stamp import Stamp, plan_stamp

_REFUSED = {
    "records the command line": ("linkrepro", "linkreprofullpathrsp"),
    "makes the linker generate code": ("genprofile", "fastgenprofile", "useprofile", "clrimagetype", "spgo", "spdin"),
    "needs the linker's own debug info": (
        "profile", "driver", "dynamicdeopt", "assemblydebug", "odr", "pdbinject", "pdbmap", "pchmap", "pathmap",
        "sourcemap", "altsourcefiles", "coffsecttopdbstrm", "minpdbpathlen", "pdbdll",
    ),
}  # fmt: skip
_CHANGES_LAYOUT = ("order", "functionpadmin", "delayload", "nocoffgrpinfo")
_ASAN_WITHOUT_DEBUG = "4302"
_BAD_OPTION = re.compile(rb"LNK(1117|1220|1295)\b[^\r\n]*")
_MAP_HEADER_SIZE = 4096
_DAMAGED_TIME = re.compile(rb"Timestamp is (?![0-9a-f]{8}\b)([^\r\n]+)")
_SEEN_FIRST = 4
_CAN_BE_STOPPED = os.name == "nt"


class LinkExe(LinkerKind):
    line: LinkExeCommand
    refused = _REFUSED
    recording_variable = "LINK_REPRO"
    believes_debug_h = False
    variables_in_arguments = ("_LINK_",)

    def __init__(self, files: CommandFiles, image: str) -> None:
        super().__init__(files, image)
        self._named: dict[str, list[str]] = {}  # The command's inputs by `_ascii` of their base names, each once.
        self._is_seen: dict[str, bool] = {}  # For each input that is to be looked at.
        self._features: dict[str, int | None] = {}  # Of the loose objects, by path.
        self._log: LinkExeLog
        self._libraries: dict[str, list[str]] = {}  # The paths of those that gave a member, by the log's name.
        self._linked_at = 0  # The image's time stamp, as the map has it.
        self._is_done = False

    def prepare(self, cleanup: ExitStack) -> None:
        line = self.line
        self.refuse_options()
        if kinds := [word for word in line.words("debugtype") if word != "cv"]:
            raise UsageError(f"/debugtype:{kinds[0]} needs the linker's own debug info")
        if parts := list(filter(None, line.values("verbose"))):
            raise UsageError(f"/verbose:{parts[0]} prints lines that cannot be told from the rest of /verbose")
        # /GL and the machine are mostly the same throughout a project, so a few objects spare most links a false start.
        # Only on Windows can we stop link.exe with all that it has started. Elsewhere it waits for every input.
        objects = [name for name in self.files.expanded_names if not name.lower().endswith(".lib")]
        first = filter(None, map(self.files.find, objects[:_SEEN_FIRST]))
        self._is_seen = dict.fromkeys(first if _CAN_BE_STOPPED else self._all_inputs(), False)
        self.check()
        self.scratch = cleanup.enter_context(scratch_folder(self.image))
        folding = line.choice("opt", "icf", "stricticf", "noicf") or "ref" * self.removes_code  # REF turns ICF on.
        self.need_map_for(_CHANGES_LAYOUT, [folding])
        self.map = self._users_map() or (self.why_a_map and os.path.join(self.scratch, "image.map"))
        cleanup.callback(self._remove_unfinished, state_of(self.image))

    def arguments(self, reserving: str) -> list[str]:
        """/DEBUG turns REF and ICF off. REF turns ICF on again."""
        line = self.line
        references = line.choice("opt", "ref", "noref")
        # /ZI objects would have it warn of our own /INCREMENTAL:NO.
        added = [reserving, "/debug:none", *(("/incremental:no", "/ignore:4075") if line.is_incremental else ())]
        added += ["/opt:noref" * (not references)]
        added += ["/opt:noicf" * (references != "ref" and not line.choice("opt", "icf", "stricticf", "noicf"))]
        # With no /GL object the two are the same, but /LTCG:INCREMENTAL excludes /OPT:NOREF.
        added += ["/ltcg" * (not references and line.words("ltcg")[-1:] == ["incremental"])]
        added += [f"/ignore:{_ASAN_WITHOUT_DEBUG}", "/verbose"]
        added += [f"/map:{self.map}"] if self.map and not self._users_map() else []
        return [*line.given, *line.after, *filter(None, added)]

    def named_inputs(self) -> list[str]:
        inputs = self.files.inputs()
        for path in {os.path.abspath(path): path for path in inputs}.values():
            self._named.setdefault(_ascii(base_name(path)), []).append(path)
        self._is_seen = dict.fromkeys(self._all_inputs(), False) | self._is_seen
        return inputs

    def look_at(self, path: str, data: memoryview) -> None:
        if self._is_seen.get(path, True):
            return
        self._is_seen[path] = True
        for found in objects_in(path, data, only=(LTCG_CLASS,)):
            self.refuse_other_machines(found)
            if found.kind is FileKind.LTCG:
                raise InputError(f"{found.name}: compiled with /GL")
            if found.kind is FileKind.OBJECT and found.is_loose:
                with faults_in(path):
                    if ObjectFile(data).find(b".cormeta"):
                        raise InputError(f"{path}: compiled with /clr")
                    self._features[path] = features_of(data)

    def check(self) -> None:
        """The passes have opened neither default libraries nor, in a relink, the files that are as they were."""
        for path in [path for path, is_seen in self._is_seen.items() if not is_seen]:
            self.look_at(path, open_input(path)[1])

    def finish(self, run: Run, failed: bool) -> None:
        if failed and (complaint := _BAD_OPTION.search(run.out)):  # It may be one of ours, or need /DEBUG.
            raise InputError(f"link.exe rejects the command without /DEBUG: {decode(complaint[0])}")
        if not failed and self.map and os.path.isfile(self.map):
            self._mend_map(self.map)
        self._log = LinkExeLog(run.out)
        for library in dict.fromkeys(library for library, *_ in self._log.members):
            self._libraries[library] = list({file_identity(path): path for path in self._paths_of(library)}.values())

    def other_inputs(self) -> list[str]:
        libraries = (path for paths in self._libraries.values() for path in paths)
        return [*libraries, *self._default_objects(), *self._export_file()]

    def load_order(self) -> list[LoadedObject]:
        """link.exe gives a loose object's base name. Those that share one come in the order of the command."""
        names = [name for name in self._log.loose if name != RESERVING_OBJECT]
        counts = Counter(map(_ascii, names))
        paths = {key: paths[::-1] for key, paths in self._named.items() if len(paths) == counts[key]}
        loose = (paths.get(_ascii(name), [name]).pop() for name in names)
        return [*(LoadedObject("", path) for path in loose), *self._log.members]

    def removed(self) -> list[bytes]:
        return self._log.removed() if self.removes_code else []

    def plan_stamp(self, image: Image, pdb_path: str) -> Stamp:
        self._linked_at = image.timestamp
        counts = b"" if self.line.values("novcfeature") else pack_vc_feature(self._all_features())
        return plan_stamp(image, pdb_path, reserved=True, vc_feature=counts)

    def conclude(self) -> None:
        """Under /Brepro the stamp has changed the image's time stamp, which the user's map repeats."""
        if (users_map := self._users_map()) and (now := read_image(self.image).timestamp) != self._linked_at:
            with writing_to(users_map), open(users_map, "r+b") as file:
                header = file.read(_MAP_HEADER_SIZE)
                file.seek(0)
                file.write(header.replace(b" %08x" % self._linked_at, b" %08x" % now, 1))
        self._is_done = True

    def messages(self, run: Run) -> tuple[bytes, bytes]:
        line = self.line
        if line.values("verbose"):
            return re.sub(rb"(?m)^ +%s\r?\n" % re.escape(RESERVING_OBJECT.encode()), b"", run.out), run.err
        return without_log(run.out, not line.values("nologo"), bool(line.values("time"))), run.err

    def expand_variable(self, name: str) -> str:
        return os.environ.get(name, f"%{name}%")

    def is_fatal(self, warning: str) -> bool:
        """/WX:4217 concerns that one warning."""
        return self.line.choice("wx", "", warning, "no") in ("", warning)

    def stripped_pdb(self, pdb: str) -> str | None:
        is_bare = any(argument.text[1:].lower() == "pdbstripped" for argument in self.line.arguments if argument.option)
        return self.line.last("pdbstripped") or (f"{os.path.splitext(pdb)[0]}.stripped.pdb" if is_bare else None)

    def _all_inputs(self) -> list[str]:
        return [*self.files.inputs(), *self.files.default_libraries()]

    def _users_map(self) -> str | None:
        line = self.line
        options = [argument.option for argument in line.arguments if argument.option in ("map", "mapinfo", "nomap")]
        if options[-1:] in ([], ["nomap"]):
            return None
        return next(filter(None, reversed(line.values("map"))), f"{os.path.splitext(self.image)[0]}.map")

    def _mend_map(self, path: str) -> None:
        """Under /VERBOSE, link.exe now and then writes a line of its log over the time stamp in the map."""
        with writing_to(path), open(path, "r+b") as file:
            if damaged := _DAMAGED_TIME.search(file.read(_MAP_HEADER_SIZE)):
                stamp, size = read_image(self.image).timestamp, len(damaged[1])
                meaning = "reproducible build file hash" if self.line.values("brepro") else time.ctime(stamp)
                file.seek(damaged.start(1))
                file.write(f"{stamp:08x} ({meaning})".encode().ljust(size)[:size])

    def _paths_of(self, library: str) -> Iterator[str]:
        from typemerge._inputs.paths import match_wildcards

        # It does not search one that it takes whole.
        yield from self._named.get(_ascii(library), ())
        for spellings in self._log.spellings(library):
            # A character that the code page lacks has become `?`, which as a wildcard finds it again.
            found = (match_wildcards(text) or [text] * os.path.isfile(text) for text in spellings)
            yield from next(filter(None, found), None) or self.files.matches(library)

    def _default_objects(self) -> list[str]:
        """/DEFAULTLIB can name an object too."""
        others = (name for library, name, _ in self.load_order() if not library and name not in self._features)
        return list(filter(None, (self.files.find(name) for name in others if name.lower().endswith(".obj"))))

    def _export_file(self) -> list[str]:
        """It writes one beside the import library, and links it. That has the records of the exports."""
        path = f"{os.path.splitext(self.line.last('implib') or self.image)[0]}.exp"
        name = _ascii(base_name(path))
        is_its_own = name in map(_ascii, self._log.loose) and name not in map(_ascii, map(base_name, self._features))
        return [path] if is_its_own and os.path.isfile(path) else []

    def _all_features(self) -> Iterator[int | None]:
        """Of a library's members that share a name, the first are counted."""
        yield from self._features.values()
        wanted = Counter((library, _ascii(member)) for library, member, _ in self._log.members)
        with suppress(Malformed):  # That is reported when the object is read.
            yield from (features_of(open_input(path)[1]) for path in self._default_objects())
            for library in {library for library, member in wanted if not member.endswith(".dll")}:
                for found in survey(self._libraries[library]):
                    key = library, _ascii(base_name(found.member or ""))
                    if found.kind is FileKind.OBJECT and wanted[key]:
                        wanted[key] -= 1
                        yield features_of(found.data)

    def _remove_unfinished(self, before: object) -> None:
        """As link.exe does when it fails. Otherwise the build would treat an image with no PDB as done."""
        if not self._is_done and state_of(self.image) != before:
            with suppress(OSError):
                os.unlink(self.image)


def _ascii(name: str) -> str:
    """A key that is the same for a name and for its spelling in any code page."""
    return re.sub(r"[^\0-\x3e\x40-\x7f]+", "?", name).lower()
