"""Where link.exe reads a command otherwise than lld-link does."""

import os

from typemerge._base.text import base_name
from typemerge._dropin.command_line import CommandLine
from typemerge._inputs.response import expand_response_files, split_link_exe_arguments

# With one of these, link.exe links in full, even under /INCREMENTAL.
_NEED_A_FULL_LINK = ("clrimagetype", "force", "kernel", "order", "profile", "release")


class LinkExeCommand(CommandLine):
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

    @property
    def image(self) -> str | None:
        """A .def file or an object's /OUT directive renames the image and its map, but not its PDB."""
        if self.last("out") or not (usual := self.usual_image):
            return self.last("out")
        from typemerge._dropin.image_names import named_by_directives, named_for_link_exe

        names = named_by_directives(self.inputs())
        if definitions := self.last("def"):
            names |= named_for_link_exe(definitions, self.encoding)
        return None if len(names) > 1 else next(iter(names), usual)

    @property
    def usual_image(self) -> str | None:
        """Without /OUT, the first input that is no library names it."""
        if out := self.last("out"):
            return out
        from typemerge._dropin.survey import is_archive

        is_efi = any(word.startswith("efi_") for word in self.words("subsystem"))
        extension = ".dll" if self.values("dll") else ".sys" if self.values("driver") else ".efi" if is_efi else ".exe"
        first = next((path for path in self.inputs() if not is_archive(path)), None)
        return first and os.path.splitext(base_name(first))[0] + extension

    def file_names(self) -> list[str]:
        files = (a for a in self.arguments if a.option in ("", "wholearchive") and a.value)
        return [f"{a.value}.lib" if a.option and "." not in base_name(a.value) else a.value for a in files]
