"""What link.exe prints under /VERBOSE. It is translated, so this goes by indentation and by names, never by words.

Starting pass 1
Searching libraries
    Searching C:\\sdk\\util.lib:          4 spaces
      Found length                        6
        Referenced in a.obj               8
        Loaded util.lib(c.obj)            8, in the order of the layout
    Discarded "int f()" (?f@@YAHXZ) from a.obj  4, under /OPT:REF
Starting pass 2
     b.obj                                5, loose objects by base name, the last first
     a.obj
     util.lib(c.obj)                      5, members in another order
"""

import re
import sys
from itertools import islice

from typemerge._placement.report import LoadedObject

_MEMBER = re.compile(r"(.+?\.\w+|[^(]+)\((.+)\)")
# As in `a.obj : warning LNK4042: `, and the same from cvtres, rc and mt. A few remarks of the linker have no number.
_MESSAGE = re.compile(rb"LINK ?: |\S.*\b[A-Za-z]{1,4}\d[\da-f]{3,7}(\xa0|\xff| )?:")
_TIME = re.compile(rb" *\S.* = [\d.,]+s")


class LinkExeLog:
    """Each character that the code page lacks is a `?` in these names, as in the map."""

    def __init__(self, out: bytes) -> None:
        text = out.decode(_code_page(), "surrogateescape")
        lines: dict[int, list[str]] = {4: [], 5: [], 6: [""], 8: []}
        causes: list[str] = []  # For each line with 8 spaces, the last one with 6.
        # Nearly all lines have 8 spaces and name no member, so the pattern passes over those.
        for indent, line in re.findall(r"\n( {4,6}| {8}(?=[^\n(]*\())(\S[^\r\n]*)", text):
            lines[len(indent)].append(line)
            causes += lines[6][-1:] if len(indent) == 8 else ()
        members = {line: (found[1], found[2]) for line in lines[5] if (found := _MEMBER.fullmatch(line))}
        self.loose = [line for line in reversed(lines[5]) if line not in members]
        self.members: list[LoadedObject] = []
        self._searching = list(dict.fromkeys(lines[4]))
        # A member is loaded before it refers to anything, so the first line that names one shows the wording.
        first = next((line for line in lines[8] if any(map(line.__contains__, members))), None)
        if first:
            before, _, after = first.partition(max(filter(first.__contains__, members), key=len))
            for line, cause in zip(lines[8], causes, strict=True):
                name = line.startswith(before) and line.endswith(after) and line[len(before) : len(line) - len(after)]
                if name in members:
                    self.members.append(LoadedObject(*members[name], cause))

    def removed(self) -> list[bytes]:
        """The names of the COMDATs that it has removed, among a few words that name none."""
        words = (word for line in self._searching for word in re.sub('".*"', "", line).split())
        return [word.strip("()").encode(errors="surrogateescape") for word in words]

    def spellings(self, library: str) -> list[list[str]]:
        """For each library of that base name that was searched, the texts that may be its path, the longest first."""
        lines = (line for line in self._searching if library in line)  # Under /OPT:REF there are very many others.
        found = (re.match(rf'(.*[\\/ "]|){re.escape(library)}(?![\w.(])', line) for line in lines)
        heads = [match[0] for match in found if match]
        return [[head[start.end() :] for start in re.finditer(r"^|[\s\"'«“„]", head)] for head in heads]


def without_log(out: bytes, has_banner: bool, has_times: bool) -> bytes:
    """What link.exe would have printed without /VERBOSE."""
    # The log starts with an empty line. So does the echo of response files, which follows the banner.
    blanks = [match.start() for match in islice(re.finditer(rb"(?m)^\r?\n", out), 2)]
    start = blanks[has_banner] if len(blanks) > has_banner else len(out)
    kept, hint_indents = [out[:start]], set[int]()
    # Lines with 5 spaces or more are most of the log, and only a time can be among them. One stands for a run.
    log = out[start:] if has_times else re.sub(rb"\n {5}[^\n]*(?:\n {5}[^\n]*)*+", b"\n     ", out[start:])
    for line in log.splitlines(keepends=True):
        indent = len(line) - len(line.lstrip(b" "))
        is_message = bool(_MESSAGE.match(line))
        if is_message or indent in (3, *hint_indents) or (has_times and _TIME.match(line)):  # 3: `Creating library`.
            kept.append(line)
        # A message may be followed by a hint with 2 spaces, and that by symbols with 4.
        hint_indents = {2} if is_message else {2, 4} if indent in hint_indents else set()
    return b"".join(kept)


def _code_page() -> str:
    """The console's, or with no console the system's."""
    if sys.platform != "win32":
        return "utf-8"
    import ctypes

    return f"cp{ctypes.windll.kernel32.GetConsoleOutputCP() or ctypes.windll.kernel32.GetACP()}"
