"""lld-link. Under /debug:dwarf it lays the image out exactly as under /debug, and writes no PDB."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

from typemerge._base.errors import InputError
from typemerge._base.files import open_input
from typemerge._base.outputs import Outputs, write_file
from typemerge._base.text import decode, encode
from typemerge._dropin.abilities import abilities_of, forget_abilities
from typemerge._dropin.command_files import CommandFiles
from typemerge._dropin.linker_kind import RESERVING_OBJECT, LinkerKind
from typemerge._dropin.lld_log import LldLog, without_log
from typemerge._dropin.lto import BITCODE_MAGICS, LtoObjects
from typemerge._dropin.running import Run, Runner
from typemerge._dropin.staging import Staging, scratch_folder, shortened
from typemerge._dropin.survey import head_of, survey
from typemerge._placement.report import LoadedObject
from typemerge._request import ENVIRONMENT_ARGUMENTS, PDB_OPTIONS, WITH_PDB, LinkerArgument
from typemerge.coff.identify import FileKind, identify
from typemerge.coff.image import Image
from typemerge.coff.stamp import Stamp, plan_stamp, without_symbols

_REFUSED = {
    "records the command line": ("linkrepro", "reproduce"),
    "describes the linker's own PDB": ("summary",),
    "gives files other names": ("vfsoverlay",),
}
# With these, lld looks in other folders before those of LIB.
_OWN_SEARCH = ("winsysroot", "vctoolsdir", "winsdkdir", "diasdkdir", "lldmingw")
_OUTPUT_OPTIONS = ("manifestfile", "output-def")  # Apart from those that the drop-in gives itself.
_CHANGES_LAYOUT = ("order", "call-graph-ordering-file", "wrap", "functionpadmin", "guard", "profile")
# With these errors lld stops before it writes anything. With most others it goes on, and writes the PDB.
_EARLY_ERROR = re.compile(
    rb"error: .*(undefined symbol|duplicate symbol|could not open|must be defined|unknown file type)"
)
_NOT_NATIVE = (FileKind.BITCODE, FileKind.IMAGE)  # For MinGW, lld takes a DLL in place of its import library.
_OTHER_TARGET = re.compile(rb"(?:thumbv7|arm64ec)\w*-\w+-windows")  # Bitcode holds its triple as plain text.
_OUR_FLAG_IS_UNKNOWN = re.compile(rb"/debug: unknown option: \S*(dwarf,|nosymtab)|could not open '/lldsavetemps:")


class Lld(LinkerKind):
    """lld 14 and later."""

    refused = _REFUSED
    recording_variable = "LLD_REPRODUCE"
    variables_in_arguments = ENVIRONMENT_ARGUMENTS

    def __init__(self, files: CommandFiles, image: str, runner: Runner) -> None:
        super().__init__(files, image)
        self.believes_debug_h = self.line.choice("debug", *WITH_PDB) != "noghash"
        self._linker = runner.linker
        self._abilities = abilities_of(runner)
        self.lld_version = self._abilities.version
        self._kinds: dict[str, FileKind] = {}  # Of the files that have been looked at.
        self._named: list[str] = []
        self._lto: LtoObjects | None = None
        self._lto_objects: list[str] = []
        self._log: LldLog
        self._order: list[str] = []
        self._reports: list[str] = []  # Outputs for the user that would name our temporary files.
        self._staging: Staging | None = None
        self._arguments: list[str] = []
        self._warnings: list[str] = []

    @property
    def writes_pdb(self) -> bool:
        return self._abilities.combines_debug_options or self.line.values("debug")[-1].lower() in WITH_PDB

    def prepare(self, cleanup: ExitStack) -> None:
        line, image = self.line, self.image
        self.refuse_options()
        self.scratch = cleanup.enter_context(scratch_folder(image, is_beside=True))
        self._staging = staging = Staging(self.scratch, image)
        self.linked_image = staging.image
        usual_map = f"{image.rpartition('.')[0] if '.' in image else image}.map"  # Even if a folder has that dot.
        colour = ["--color-diagnostics"] if sys.stderr.isatty() and os.name != "nt" else []
        self._arguments = arguments = [*colour, *self._without_pdb(staging), "/verbose"]
        for option, usual in (("lldmap", usual_map), ("linkreprofullpathrsp", "")):
            if line.values(option) and (report := line.last(option) or usual):
                self._reports.append(staging.redirect(report))
                arguments.append(f"/{option}:{self._reports[-1]}")
        if line.last("implib") or not line.values("lldmingw"):  # For MinGW, lld writes one only on request.
            library = line.last("implib") or f"{os.path.splitext(image)[0]}.lib"
            arguments.append(f"/implib:{staging.redirect_import_library(library)}")
        if self._abilities.saves_lto_objects:
            # Asked for even with no bitcode in sight: an object may name a library that has some.
            self._lto = cleanup.enter_context(LtoObjects(self.files, image, staging.image))
            arguments.append("/lldsavetemps:prelink")
        self._check_inputs([*map(self.files.find, self.files.names()), *self.files.default_libraries()])
        folding = line.choice("opt", "icf", "safeicf", "noicf") or "ref" * self.removes_code  # REF turns ICF on.
        with_mingw = "ref" * (self.removes_code and bool(line.values("lldmingw")))  # Its unwind data has other rules.
        self.need_map_for(_CHANGES_LAYOUT, [folding, line.choice("opt", "lldtailmerge", "nolldtailmerge"), with_mingw])
        if (users_map := line.last("map")) is not None:
            self.map = staging.redirect(users_map or usual_map)
        else:
            self.map = self.why_a_map and os.path.join(self.scratch, "map")

    def arguments(self, reserving: str) -> list[str]:
        arguments = [*self._arguments, f"/out:{self.linked_image}", *([f"/map:{self.map}"] if self.map else [])]
        # Behind a /start-lib that is never closed, lld would take our object only if it needed it.
        is_open = {"start-lib": True, "end-lib": False}
        marks = [(n, is_open[text[1:].lower()]) for n, text in enumerate(arguments) if text[1:].lower() in is_open]
        arguments.insert(marks[-1][0] if marks and marks[-1][1] else len(arguments), reserving)
        return shortened(arguments, self.scratch)

    def named_inputs(self) -> list[str]:
        """Not those in the folders of LIB: lld looks in folders of its own first, so we wait for its log."""
        lazy = set(self.files.lazy_names())
        paths = (self.files.find(name, in_lib=False) for name in self.files.names() if name not in lazy)
        self._named = [path for path in paths if path and self._kind_of(path) not in _NOT_NATIVE]
        return self._named

    def other_inputs(self) -> list[str]:
        known = set(map(os.path.abspath, self._named))
        paths = (path for path in self._files_read() if os.path.abspath(path) not in known)
        return [*(path for path in paths if self._kind_of(path) not in _NOT_NATIVE), *self._lto_objects]

    def load_order(self) -> list[LoadedObject]:
        order = [*self._log.describe(self._order), *(LoadedObject("", path) for path in self._lto_objects)]
        if self.line.values("lldmingw"):  # lld moves crtend.o, which ends the runtime's lists, behind the members.
            order.sort(key=lambda entry: bool(re.search(r"crtend.?\.o$", entry.name)))
        return order

    def removed(self) -> list[bytes]:
        return self._log.removed

    def expand_variable(self, name: str) -> str:
        self._warn(f"only %_PDB% and %_EXT% supported in /pdbaltpath:, keeping %{name}% as literal")
        return f"%{name}%"

    def is_fatal(self, warning: str = "") -> bool:
        return self.line.is_on("wx")

    def finish(self, run: Run, failed: bool) -> None:
        self._log = LldLog(run.err, self._kind_of)
        if self._lto:
            self._lto.find_more(self._files_read())
        if not failed:
            lazy = set(map(os.path.realpath, self.files.lazy_objects()))
            self._order = [name for name in self._log.objects(lazy) if not name.endswith(RESERVING_OBJECT)]
        if self._lto and not failed:
            self._order, self._lto_objects = self._lto.replace_bitcode(self._order)
        if failed and _OUR_FLAG_IS_UNKNOWN.search(run.err):
            forget_abilities(self._linker.path)
            raise InputError(
                f"{self._linker.path}: this lld rejects an option that it took before; it will be asked again"
            )
        if failed and re.search(rb"cannot create .*\.lto\.", run.err):
            raise InputError("lld cannot save the objects of link-time optimization")
        if not failed and b"with unrecognized magic" in run.err:
            raise InputError("lld cannot read an object's debug info, and explains that only if it writes the PDB")
        for report in filter(os.path.exists, self._reports):
            text = self.with_real_names(bytes(open_input(report)[1]))
            write_file(report, b"".join(line for line in text.splitlines(True) if encode(RESERVING_OBJECT) not in line))

    def would_write_pdb_despite(self, failed: Run) -> bool:
        return not _EARLY_ERROR.search(failed.err)

    def stage_side_outputs(self, outputs: Outputs) -> None:
        assert self._staging
        self._staging.stage_side_outputs(outputs)

    def with_real_names(self, message: bytes) -> bytes:
        return self._staging.with_real_names(message) if self._staging else message

    def plan_stamp(self, image: Image, pdb_path: str) -> Stamp:
        line, stamp = self.line, plan_stamp(image, pdb_path, reserved=True)
        words = line.words("debug")[0 if self._abilities.combines_debug_options else -1 :]
        if not (line.values("lldmingw") or "dwarf" in words or "longsections" in line.words("ignore")):
            for _, name in image.long_section_names():
                self._warn(
                    f"section name {decode(name)} is longer than 8 characters and will use a non-standard string table"
                )
        return stamp if self._abilities.combines_debug_options else without_symbols(stamp)

    def messages(self, run: Run) -> tuple[bytes, bytes]:
        name = re.sub(r"(?i)\.exe$", "", self._linker.name)
        out, err = (run.out, run.err) if self.line.values("verbose") else without_log(run.out, run.err)
        err = re.sub(rb"(?m)^[^:\n]+: Reading .*%s\r?\n" % re.escape(encode(RESERVING_OBJECT)), b"", err)
        return out, err + b"".join(encode(f"{name}: warning: {text}\n") for text in self._warnings)

    def _warn(self, text: str) -> None:
        """Add a warning that lld gives only if it writes a PDB."""
        if self.is_fatal():
            raise InputError(f"/wx makes this an error: {text}")
        self._warnings.append(text)

    def _without_pdb(self, staging: Staging) -> Iterator[str]:
        if not self._abilities.combines_debug_options:
            if self.line.words("debug")[-1] == "fastlink":
                self._warn("/debug:fastlink unsupported; using /debug:full")
            yield from (argument.text for argument in self._passed_on(staging, "debug"))
            yield "/debug:dwarf"
            return
        symbol_table = False
        for argument in self._passed_on(staging):
            words = []
            for word in argument.value.lower().split(",") if argument.option == "debug" else ():
                symbol_table = word in ("dwarf", "symtab") or (symbol_table and word not in ("none", "nosymtab"))
                words += [word, "none"] if word == "fastlink" else []  # For lld's warning.
                words += ["dwarf", "symtab" if symbol_table else "nosymtab"] if word in WITH_PDB else [word]
            yield f"/debug:{','.join(words)}" if words else argument.text

    def _passed_on(self, staging: Staging, *dropped: str) -> Iterator[LinkerArgument]:
        """The user's arguments, less those that we take over, and with outputs going to the staging folder."""
        left_out = {*PDB_OPTIONS, "out", "map", "lldmap", "implib", *dropped}
        if not self.line.values("map"):
            left_out.add("mapinfo")
        for argument in self.line.arguments:
            if argument.option in _OUTPUT_OPTIONS and argument.value:
                yield LinkerArgument(f"/{argument.option}:{staging.redirect(argument.value)}")
            elif argument.option not in left_out:
                yield argument

    def _check_inputs(self, paths: Iterable[str | None]) -> None:
        """This cannot wait until lld is at work: for bitcode it saves objects over those that we must set aside."""
        for found in survey(filter(None, paths), only=BITCODE_MAGICS, heads=True):
            self.refuse_other_machines(found)
            if found.is_loose:
                self._kinds[found.path] = found.kind
            if found.kind in _NOT_NATIVE:
                self.why_a_map = self.why_a_map or f"{found.name} is no COFF object"
            if found.kind is FileKind.BITCODE:
                if self._lto is None:
                    raise InputError(f"{found.name}: bitcode, and this lld has no /lldsavetemps:prelink")
                if self.line.last("lldltocache"):
                    raise InputError(f"{found.name}: bitcode, and under /lldltocache lld does not save its objects")
                if not (self._lto.has_bitcode or self.line.values("machine")) and _OTHER_TARGET.search(found.data):
                    raise InputError(
                        f"{found.name}: bitcode for ARM32 or ARM64EC; only x64, x86 and ARM64 are supported"
                    )
                self._lto.add_bitcode(found)
        if self._lto:
            self._lto.claim_folders()

    def _files_read(self) -> list[str]:
        """lld does not name a library that it takes whole."""
        in_lib = not any(map(self.line.values, _OWN_SEARCH))
        paths = (*self._log.files, *(self.files.find(name, in_lib) for name in self.whole_libraries))
        return [path for path in dict.fromkeys(paths) if path and not path.endswith(RESERVING_OBJECT)]

    def _kind_of(self, path: str) -> FileKind | None:
        """None if there is no such file."""
        if path not in self._kinds and os.path.isfile(path):
            self._kinds[path] = identify(head_of(path))
        return self._kinds.get(path)
