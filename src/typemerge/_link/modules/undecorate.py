"""The name that link.exe gives an import thunk: `ns::K::m` for `?m@K@ns@@QEAAHH@Z`, and `f` for x86's `_f@4`.

A C++ name is its innermost part, then each scope around it, then an "@" and its type. Only the name is wanted, but the
arguments of templates and the target of a conversion are types. A digit repeats one of the first ten names, or in a
list of parameters one of the first ten types. Each template counts these anew.
"""

import re
from string import ascii_uppercase, digits


def _table(prefix: str, codes: str, texts: str) -> dict[str, str]:
    return {prefix + code: text for code, text in zip(codes, texts.split("/"), strict=True)}


_OPERATORS = {
    **_table("", "23456789ACDEFGHIJ", " new/ delete/=/>>/<</!/==/!=/[]/->/*/++/--/-/+/&/->*"),
    **_table("", ascii_uppercase[11:], "%/</<=/>/>=/,/()/~/^/|/&&/||/*=/+=/-="),
    **_table("_", "123456UV", "%=/>>=/<<=/&=/|=/^=/ new[]/ delete[]"),
    "K": "/",
    "_0": "/=",
}
_HELPERS = _table(
    "_", "DEFGO", "vbase destructor/vector deleting destructor/default constructor closure/scalar deleting destructor/"
    "copy constructor closure",
)  # fmt: skip
_BUILT_IN = {
    **_table("", "CDEFGH", "signed char/char/unsigned char/short/unsigned short/int"),
    **_table("", "IJKMNOXZ", "unsigned int/long/unsigned long/float/double/long double/void/..."),
    **_table("_", "JKNQSUW", "__int64/unsigned __int64/bool/char8_t/char16_t/char32_t/wchar_t"),
}
_TAGS = ("T", "U", "V", "W4")  # Union, struct, class and enum.
_POINTERS = {"P": "*", "Q": "* const", "R": "* volatile", "S": "* const volatile", "A": "&", "$$Q": "&&"}
_QUALIFIERS = _table("", "ABCD", "/const/volatile/const volatile")
_CONVENTIONS = _table("", "AEGIQ", "__cdecl/__thiscall/__stdcall/__fastcall/__vectorcall")
_HEX = str.maketrans(ascii_uppercase[:16], digits + "ABCDEF")
_TOO_NEW = re.compile(rb"\$\$[TVZ]|\?A_[PT]")  # nullptr_t, packs and `auto`, which link.exe cannot read either.
_X86_NAME, _VECTORCALL = re.compile(rb"[_@]([^@]+)(?:@\d+)?"), re.compile(rb"([^@]+)@@\d+")


def undecorate(name: bytes, x86: bool) -> bytes:
    """A name of a form that is not known here stays as it is."""
    if not name.startswith(b"?"):
        match = _VECTORCALL.fullmatch(name) or (x86 and _X86_NAME.fullmatch(name))
        return match[1] if match else name
    try:
        return name if _TOO_NEW.search(name) else _Parser(name.decode("latin-1")).symbol().encode("latin-1")
    except (LookupError, ValueError, RecursionError):
        return name


class _Parser:
    """Each method reads one construct and returns its text. Anything else raises `LookupError` or `ValueError`."""

    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self._names: list[str] = []
        self._types: list[str] = []

    def symbol(self) -> str:
        self._match(r"\?")
        own = self._template(remember=False) if self._take("?$") else self._special() or self._part()
        scopes = self._scopes()
        if own.startswith(("\0", "~\0")):  # A constructor or destructor is named after its class.
            own = own.replace("\0", scopes[-1])
        elif own.startswith("operator\0"):
            # The access, what qualifies `this`, and the calling convention come before the type.
            is_qualified = self._match(r"[A-X]E?I?F?[GH]?[A-D][A-Q]")[-2] != "A"
            own = own.replace("\0", "") + f" {self._type()}"
            own += " " * (is_qualified and own.endswith(("*", "&", "__ptr64")))
        return "::".join((*scopes, own))

    def _special(self) -> str:
        """A NUL stands for what is not known yet."""
        if not self._take("?"):
            return ""
        code = self._match("_*.")
        if code in _HELPERS:
            return f"`{_HELPERS[code]}'"
        return {"0": "\0", "1": "~\0", "B": "operator\0"}.get(code) or f"operator{_OPERATORS[code]}"

    def _scopes(self) -> list[str]:
        scopes: list[str] = []
        while not self._take("@"):
            scopes.insert(0, self._part())
        return scopes

    def _part(self) -> str:
        if self._text[self._at] in digits:
            return self._names[int(self._match("."))]
        if self._take("?$"):
            return self._template(remember=True)
        return self._remembered(self._match("[^?@]+@")[:-1])

    def _remembered(self, name: str) -> str:
        if name not in self._names:
            self._names.append(name)
        return name

    def _template(self, remember: bool) -> str:
        outer, self._names, self._types = (self._names, self._types), [], []
        name, arguments = self._special() or self._part(), []
        while not self._take("@"):
            arguments.append(str(self._number()) if self._take("$0") else self._type())
        self._names, self._types = outer
        name += f"<{','.join(arguments)}"
        name += " >" if name.endswith(">") else ">"
        return self._remembered(name) if remember else name

    def _number(self) -> int:
        sign, text = -1 if self._take("?") else 1, self._match(r"\d|[A-P]+@")
        return sign * (int(text) + 1 if text in digits else int(text[:-1].translate(_HEX), 16))

    def _type(self, declarator: str = "") -> str:
        """`declarator` is what the enclosing pointers and qualifiers add."""
        code = self._match(r"\$\$.|W4|_?.")
        if code in ("?", "$$C"):
            return self._type(_joined(_QUALIFIERS[self._match(".")], declarator))
        if code == "$$B":
            return self._type(declarator)
        if code == "$$A":
            self._match("6")
            return self._function("")
        if code == "Y":
            sizes = "".join(f"[{self._number()}]" for _ in range(self._number()))
            return self._type(f"({declarator}){sizes}" if declarator else sizes)
        if code in _POINTERS:
            star, _, own = _POINTERS[code].partition(" ")
            if self._take("6"):
                return self._function(star + declarator)
            wide = "__ptr64" * self._take("E")
            pointee = _QUALIFIERS[self._match(".")]
            own = "" if declarator.startswith(own) else own
            return self._type(_joined(pointee, star, wide, own, declarator))
        return _joined("::".join(self._scopes()) if code in _TAGS else _BUILT_IN[code], declarator)

    def _function(self, declarator: str) -> str:
        convention, result = _CONVENTIONS[self._match(".")], self._type()
        parameters: list[str] = []
        while parameters[-1:] not in (["void"], ["..."]) and not self._take("@"):
            start = self._at
            parameters.append(self._types[int(self._match("."))] if self._text[start] in digits else self._type())
            if self._at - start > 1:
                self._types.append(parameters[-1])
        self._match("Z")
        return f"{result} {f'({convention}{declarator})' if declarator else convention}({','.join(parameters)})"

    def _take(self, text: str) -> bool:
        found = self._text.startswith(text, self._at)
        self._at += len(text) * found
        return found

    def _match(self, pattern: str) -> str:
        if not (match := re.compile(pattern).match(self._text, self._at)):
            raise ValueError(pattern)
        self._at = match.end()
        return match[0]


def _joined(*words: str) -> str:
    return " ".join(filter(None, words))
