"""What one run of the drop-in is asked for: its settings, its linker and its command line.

A link that is only passed on loads this module and `_response.py`, and must take no longer for it than Python does to
start. Each further module costs several calls to the file system, and each package more. So these two are in no
package, import only what Python has loaded already, and name errors as `typemerge.X`, which loads them on first use.
"""

import os
import stat

import typemerge
from typemerge._response import (
    expand_response_files,
    quote_argument,
    split_arguments,
    split_gnu_arguments,
    split_link_exe_arguments,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

WITH_PDB = ("", "full", "ghash", "noghash", "fastlink")  # Values of /debug.
# These concern only the PDB, so lld is not told of them.
PDB_OPTIONS = ("natvis", "pdb", "pdbaltpath", "pdbpagesize", "pdbsourcepath", "pdbstream", "pdbstripped", "sourcelink")
ENVIRONMENT_ARGUMENTS = ("LINK", "_LINK_")
_OTHER_TOOLS = ("lib", "dump", "edit", "cvtcil")  # As the first argument, these make the linker another program.
_UNKNOWN = "-"
# With one of these, link.exe links in full, even under /INCREMENTAL.
_NEED_A_FULL_LINK = ("clrimagetype", "force", "kernel", "order", "profile", "release")

_GUARD = "TYPEMERGE_LINK_RUNNING"  # Set for the linker, in case that is the drop-in again.
_UNICODE_HANDLE = "VS_UNICODE_OUTPUT"  # Under MSBuild link.exe prints to this handle, which it would not inherit.
_LLD_NAMES = ("lld-link", "rust-lld", "lld")
_LARGEST_COREUTILS = 1 << 20  # Its `link` is far smaller.
_UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


class Request:
    """The arguments of `typemerge-link`, or with `mingw` of `ld.typemerge`, and the settings in the environment."""

    def __init__(self, arguments: list[str], mingw: bool = False) -> None:
        self.log = os.environ.get("TYPEMERGE_LOG")
        self.must_not_fall_back = _setting("TYPEMERGE_FALLBACK", "linker", "error") == "error"
        self.least_input = _least_input()
        self.incremental = _setting("TYPEMERGE_INCREMENTAL", "0", "1")

        # lld takes -flavor only as its very first argument, which is where rustc puts it.
        flavor = arguments[:2] if len(arguments) > 1 and arguments[0] == "-flavor" else []
        # cl.exe starts with /link, which link.exe too takes only there.
        rest = arguments[1:] if arguments and arguments[0].lower() == "/link" else arguments[len(flavor) :]
        self.mingw = mingw or flavor[1:] == ["gnu"]
        self.linker = RealLinker(self.mingw)
        self.flavor = [] if self.linker.is_microsofts else flavor or self.linker.flavor("gnu" if self.mingw else "link")
        self.as_given = [*self.flavor, *rest]

        self.line = CommandLine([])  # For MinGW it stays empty until lld has translated `gnu_arguments`.
        self.gnu_arguments: list[str] = []
        self.wants_pdb = False
        self.unreadable: typemerge.InputError | None = None
        try:
            if self.mingw:
                split = split_arguments if os.name == "nt" else split_gnu_arguments
                self.gnu_arguments = expand_response_files(rest, split, "utf-8")
                self.wants_pdb = any(text.partition("=")[0] in ("--pdb", "-pdb") for text in self.gnu_arguments)
            elif flavor[1:] in ([], ["link"]):
                self.line = (LinkExeCommand if self.linker.is_microsofts else CommandLine)(rest)
                self.wants_pdb = self.line.wants_pdb
        except typemerge.InputError as error:
            self.unreadable = error  # The linker has its own words for a bad response file.
        self.why_the_linkers: str | None = None  # For a PDB that is left to the linker, which is no fallback.
        if self.wants_pdb and self.line.is_incremental and self.incremental != "0":
            self.why_the_linkers = "link.exe links incrementally; TYPEMERGE_INCREMENTAL=0 gives a full link"

    @property
    def is_passed_on(self) -> bool:
        return not self.unreadable and bool(self.why_the_linkers or not self.wants_pdb)


class RealLinker:
    """TYPEMERGE_LINKER, or else the first lld on the PATH, or else link.exe."""

    def __init__(self, mingw: bool) -> None:
        chosen = os.environ.get("TYPEMERGE_LINKER")
        names = [chosen] if chosen else ["ld.lld", *_LLD_NAMES] if mingw else _LLD_NAMES
        if not (chosen or mingw) and (os.name == "nt" or "VCToolsInstallDir" in os.environ):
            names = [*names, "link"]
        if _GUARD in os.environ:
            raise typemerge.InputError(f"{names[0]} is typemerge-link itself; set TYPEMERGE_LINKER to the real linker")
        # Each extension costs a look in every folder of the PATH for every name, so only a chosen name gets them all.
        extensions = os.environ.get("PATHEXT", ".exe") if chosen else ".exe"
        suffixes = extensions.lower().split(";") if os.name == "nt" else [""]
        impostor = None
        for path, size in (found for name in names for found in _executables(name, suffixes)):
            self.path = path
            self.name = os.path.basename(path)
            self.is_microsofts = os.path.splitext(self.name)[0].lower() == "link"
            if not (self.is_microsofts and size < _LARGEST_COREUTILS and _is_coreutils(path)):
                return
            impostor = impostor or path
        if impostor and chosen:
            raise typemerge.InputError(
                f"{impostor}: this is the `link` of coreutils, as Git Bash has, and no linker;"
                " set TYPEMERGE_LINKER to the full path of Microsoft's link.exe"
            )
        raise typemerge.InputError(
            f"{names[0]}: no such linker; put lld-link or link.exe on the PATH, or set TYPEMERGE_LINKER"
        )

    def flavor(self, wanted: str) -> list[str]:
        """The first arguments that make lld be lld-link ("link") or ld.lld ("gnu"), if its name does not."""
        parts = self.name.lower().removesuffix(".exe").split("-")
        if wanted == "gnu":
            return [] if "ld.lld" in parts else ["-flavor", wanted]
        return ["-flavor", wanted] if "link" not in parts and ("lld" in parts or "ld.lld" in parts) else []

    def environment(self, without: tuple[str, ...] = ()) -> dict[str, str]:
        dropped = (*without, _UNICODE_HANDLE)
        return {name: value for name, value in os.environ.items() if name not in dropped} | {_GUARD: "1"}

    def become(self, arguments: list[str]) -> None:
        """End with the linker's status. Windows cannot put one program in another's place, so there we wait for it."""
        if os.name != "nt":
            os.execve(self.path, [self.path, *arguments], self.environment())
        os.unsetenv(_UNICODE_HANDLE)
        os.putenv(_GUARD, "1")
        # Importing `subprocess` would take longer than many an incremental link.
        os._exit(os.spawnv(os.P_WAIT, self.path, list(map(quote_argument, (self.path, *arguments)))))


class LinkerArgument:
    """An option, with its name in lower case, or a file, whose `option` is empty."""

    __slots__ = ("option", "text", "value")

    def __init__(self, text: str) -> None:
        self.text = str(text)
        name, colon, self.value = text[1:].partition(":")
        self.option = name.lower() or _UNKNOWN
        # Outside Windows a full path starts as an option does. No option has a slash or a dot in its name.
        is_path = not text.startswith("/") or "/" in name or ("." in name and os.path.isfile(text))
        if is_path and not text.startswith("-"):
            self.option, self.value = "", self.text
        elif (not colon and self.option in (*PDB_OPTIONS, "out", "implib")) or text[1:].lower() == "debug:":
            self.option = _UNKNOWN  # It lacks its value, which is for the linker to report.


class CommandLine:
    """The arguments as lld-link would see them: those of LINK, then its own, then those of _LINK_."""

    encoding = "utf-8"  # Of a file with no byte-order mark.

    def __init__(self, arguments: list[str]) -> None:
        self.given = arguments
        self._ignores_environment = False
        before, own, after = self._read(self.given)
        self._is_link = not own or LinkerArgument(own[0]).option not in _OTHER_TOOLS
        self.arguments = list(map(LinkerArgument, (*before, *own, *after)))
        self._values: dict[str, list[str]] = {}
        for argument in self.arguments:
            self._values.setdefault(argument.option, []).append(argument.value)

    def _read(self, arguments: list[str]) -> tuple[list[str], list[str], list[str]]:
        # lld takes these only from the command line itself.
        direct = [LinkerArgument(text) for text in arguments if text.startswith(("-", "/"))]
        self._ignores_environment = any(argument.option == "lldignoreenv" for argument in direct)
        quoting = [argument.text for argument in direct if argument.text.startswith("--rsp-quoting=")]
        split = split_gnu_arguments if quoting[-1:] == ["--rsp-quoting=posix"] else split_arguments

        def expand(words: list[str]) -> list[str]:
            used_up = ("--rsp-quoting=posix", "--rsp-quoting=windows")
            return [text for text in expand_response_files(words, split, self.encoding) if text not in used_up]

        before, after = (split_arguments(self.variable(name)) for name in ENVIRONMENT_ARGUMENTS)
        return expand(before), expand(arguments), expand(after)

    def values(self, option: str) -> list[str]:
        return self._values.get(option, [])

    def last(self, option: str) -> str | None:
        return next(reversed(self.values(option)), None)

    def words(self, option: str) -> list[str]:
        """The values of an option that takes lists, as /opt:ref,icf does."""
        return [word for value in self.values(option) for word in value.lower().split(",")]

    def choice(self, option: str, *rivals: str) -> str | None:
        """The last of an option's words that is one of these, less any `=value`."""
        words = (word.partition("=")[0] for word in reversed(self.words(option)))
        return next((word for word in words if word in rivals), None)

    def number(self, option: str) -> int | None:
        value = self.last(option)
        try:
            return None if value is None else int(value, 0)
        except ValueError:
            raise typemerge.UsageError(f"/{option}:{value} is not a number") from None

    def is_on(self, option: str) -> bool:
        return (value := self.last(option)) is not None and value.lower() != "no"

    @property
    def asks_for_debug_info(self) -> bool:
        return self.choice("debug", "none", *WITH_PDB) in WITH_PDB

    @property
    def is_incremental(self) -> bool:
        """Whether the linker would patch its last image and PDB."""
        return False

    @property
    def wants_pdb(self) -> bool:
        """With no input, /def makes only an import library. Distributed ThinLTO and /lldemit make no image either."""
        no_image = self.values("thinlto-index-only") or self.last("lldemit") not in (None, "obj")
        no_link = any(map(self.values, ("?", "help", "-version")))
        has_inputs = any(self.values("")) or any(self.values("wholearchive"))
        return self._is_link and self.asks_for_debug_info and has_inputs and not (no_image or no_link)

    def variable(self, name: str) -> str:
        return "" if self._ignores_environment else os.environ.get(name, "")


class LinkExeCommand(CommandLine):
    """Where link.exe reads a command otherwise than lld-link does."""

    encoding = "mbcs" if os.name == "nt" else "cp1252"  # The ANSI code page; under Wine, by default this one.

    def _read(self, arguments: list[str]) -> tuple[list[str], list[str], list[str]]:
        before, self.after = (split_link_exe_arguments(os.environ.get(name, "")) for name in ("LINK", "_LINK_"))
        return before, expand_response_files(arguments, split_link_exe_arguments, self.encoding), self.after

    @property
    def asks_for_debug_info(self) -> bool:
        return self.words("debug")[-1:] not in ([], ["none"])

    @property
    def is_incremental(self) -> bool:
        """For a command with /DEBUG, which implies it. /INCREMENTAL:YES is ignored."""
        return not (
            self.choice("incremental", "", "no") == "no"
            or self.choice("opt", "ref", "noref") == "ref"
            or self.choice("opt", "icf", "stricticf", "noicf") in ("icf", "stricticf")
            or self.choice("opt", "lbr", "nolbr") == "lbr"
            or self.words("ltcg")[-1:] not in ([], ["off"])
            or "fixup" in self.words("debugtype")
            or any(map(self.values, _NEED_A_FULL_LINK))
        )


def _executables(name: str, suffixes: list[str]) -> "Iterator[tuple[str, int]]":
    """With their sizes. `shutil.which` takes longer to import than a link that is passed on may take."""
    if os.path.splitext(name)[1].lower() in filter(None, suffixes):
        suffixes = [""]
    for folder in [""] if os.path.dirname(name) else os.environ.get("PATH", os.defpath).split(os.pathsep):
        for suffix in suffixes:
            path = os.path.join(folder, name + suffix)
            if os.access(path, os.X_OK) and stat.S_ISREG((status := os.stat(path)).st_mode):
                yield path if os.path.dirname(path) else os.path.join(os.curdir, path), status.st_size


def _is_coreutils(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return b"coreutils" in file.read()
    except OSError:
        return False


def _setting(name: str, first: str, second: str) -> str:
    if (value := os.environ.get(name, "").strip()) not in ("", first, second):
        raise typemerge.UsageError(f"{name} is '{value}', and must be '{first}' or '{second}'")
    return value


def _least_input() -> int:
    text = os.environ.get("TYPEMERGE_MIN_INPUT", "").strip() or "0"
    size = text.upper().removesuffix("B").removesuffix("I")
    number = size[:-1] if size[-1:] in _UNITS else size
    if not number.replace(".", "", 1).isdecimal() or len(number) > 20:
        raise typemerge.UsageError(f"TYPEMERGE_MIN_INPUT is '{text}', and must be a size such as 500K, 100M or 2G")
    return int(float(number) * _UNITS.get(size[-1], 1))
