"""Response files (`@file`), read as lld-link reads them, or on request as link.exe or GNU's tools do.

The drop-in reads them even for a link that it only passes on, so this imports as little as `_request.py` does.
"""

import codecs
import os
import stat

import typemerge

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

ENCODING_CURE = "save it as UTF-8, or as UTF-16 with a byte-order mark"
MOST_DEPTH = 32
MOST_FILES = 10_000
# A few small files that each name the next many times would otherwise fill the memory.
MOST_GROWTH = 16
_FREE_CHARACTERS = 256 * 1024

# Backslashes are plain unless a quote follows them.
_PIECE = r'(\\*)"|([ \t\r\n]+)|[^\\" \t\r\n]+|\\+'
# A backslash escapes any character, also between quotes of either kind.
_GNU_PIECE = r"""([ \t\r\n]+)|"((?:[^"\\]|\\.)*+)"?|'((?:[^'\\]|\\.)*+)'?|((?:[^ \t\r\n"'\\]|\\.?)++)"""
# Python has these two built in, whereas "utf-16-le" and "utf-8-sig" are modules.
_BOMS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}


class ListedArgument(str):
    """An argument that came from a response file."""

    sources: tuple[str, ...]  # That file, last, after the files that led to it.


def expand_response_files(
    arguments: "Iterable[str]", split: "Callable[[str], list[str]] | None" = None, encoding: str | None = None
) -> list[str]:
    """`split` cuts a file's text into arguments; by default it is `split_arguments`. See `read_text` for `encoding`."""
    expanded: list[str] = []
    seen: set[object] = set()
    files_left, characters_left = MOST_FILES, _FREE_CHARACTERS

    def add_file(name: str, chain: tuple[str, ...], identities: tuple[object, ...]) -> None:
        nonlocal files_left, characters_left
        path, status = _locate(name, chain)
        # Some network file systems on Windows number no files.
        if (identity := (status.st_dev, status.st_ino or os.path.realpath(path))) in identities:
            raise typemerge.InputError(f"{path}: the response file includes itself")
        text = read_text(path, encoding)
        files_left -= 1
        characters_left += (0 if identity in seen else MOST_GROWTH * len(text)) - len(text)
        seen.add(identity)
        if len(chain) >= MOST_DEPTH or files_left < 0 or characters_left < 0:
            raise typemerge.InputError(
                f"{path}: response files pass the limit of {MOST_DEPTH} levels, of {MOST_FILES:,} files,"
                f" or of growing {MOST_GROWTH} times by repeating each other"
            )
        chain = (*chain, path)
        attributes = {"sources": chain}
        for word in (split or split_arguments)(text):
            if word.startswith("@"):
                add_file(word[1:], chain, (*identities, identity))
            else:
                expanded.append(ListedArgument(word))
                expanded[-1].__dict__ = attributes  # Shared: a dictionary each would take more room than the words.

    for argument in arguments:
        if argument.startswith("@"):
            add_file(argument[1:], (), ())
        else:
            expanded.append(argument)
    return expanded


def sources_of(*arguments: str) -> list[str]:
    """The response files that the arguments came from, each once and after those that led to it."""
    chains = (argument.sources for argument in arguments if isinstance(argument, ListedArgument))
    return list(dict.fromkeys(source for chain in chains for source in chain))


def split_arguments(text: str) -> list[str]:
    """Split as the Windows C runtime does, except that a line's end also ends a quoted argument."""
    if '"' not in text:
        return list(filter(None, text.replace("\t", " ").replace("\r", " ").replace("\n", " ").split(" ")))
    import re

    words: list[str] = []
    for line in text.replace("\r", "\n").split("\n"):
        pieces: list[str] = []
        quoted, closed_at = False, -1
        for match in re.finditer(_PIECE, line):
            if (slashes := match[1]) is not None:
                doubled = not slashes and match.start() == closed_at  # "" inside quotes stands for one quote.
                escaped = len(slashes) % 2 == 1
                pieces.append(slashes[: len(slashes) // 2] + ('"' if escaped or doubled else ""))
                if not escaped:
                    quoted, closed_at = not quoted, match.end() if quoted else -1
            elif quoted or not match[2]:
                pieces.append(match[0])
            elif pieces:
                words.append("".join(pieces))
                pieces = []
        if pieces:
            words.append("".join(pieces))
    return words


def split_link_exe_arguments(text: str) -> list[str]:
    """As link.exe splits a response file or a variable. Nothing escapes a quote: each turns quoting on or off."""
    words: list[str] = []
    for line in text.replace("\r", "\n").split("\n"):
        pieces = line.split('"')
        pieces[::2] = (piece.replace(" ", "\n").replace("\t", "\n") for piece in pieces[::2])
        words += filter(None, "".join(pieces).split("\n"))
    return words


def split_gnu_arguments(text: str) -> list[str]:
    """Split as lld does under --rsp-quoting=posix, and as its MinGW driver does off Windows."""
    import re

    words: list[list[str]] = [[]]
    for space, *pieces in re.findall(_GNU_PIECE, text, re.DOTALL):
        if space:
            words.append([])
        else:
            words[-1].append(re.sub(r"\\(.)", r"\1", "".join(pieces), flags=re.DOTALL))
    return list(filter(None, map("".join, words)))


def quote_argument(argument: str) -> str:
    """The reverse of `split_arguments`, for one argument."""
    if "\n" in argument or "\r" in argument:
        raise typemerge.InputError(f"{argument}: a response file cannot hold a line break within a name")
    if argument.split() == [argument] and '"' not in argument:
        return argument
    # Backslashes are doubled before a quote.
    pieces = (piece + piece[len(piece.rstrip("\\")) :] for piece in argument.split('"'))
    return '"' + '\\"'.join(pieces) + '"'


def _locate(path: str, chain: tuple[str, ...]) -> tuple[str, os.stat_result]:
    """Linkers look in the working folder; other tools beside the including file."""
    spellings = [path, path.replace("\\", "/")]
    if chain:
        spellings.append(os.path.join(os.path.dirname(chain[-1]), spellings[1]))
    for spelling in spellings:
        try:
            if stat.S_ISREG((status := os.stat(spelling)).st_mode):
                return spelling, status
        except (OSError, ValueError):
            continue
    if os.path.exists(path):
        raise typemerge.InputError(f"{path}: {'is a folder' if os.path.isdir(path) else 'not a regular file'}")
    raise typemerge.InputError(f"{path or '@'}: no such response file{f' (named in {chain[-1]})' if chain else ''}")


def read_text(path: str, encoding: str | None = None) -> str:
    """A byte-order mark names the encoding. Without one it is `encoding`, a linker's, or else UTF-8.

    `path` must be a regular file, since opening a pipe would wait for a writer.
    """
    try:
        with open(path, "rb", buffering=0) as file:
            data = file.read()
    except OSError as error:
        from typemerge._base.errors import describe

        raise typemerge.InputError(f"{path}: {describe(error)}") from error
    bom = next(filter(data.startswith, _BOMS), b"")
    name = _BOMS.get(bom) or encoding or "utf-8"
    is_strict = bom or not (encoding or os.name == "posix")  # There a file's name may hold any bytes.
    try:
        text = data.decode(name, "strict" if is_strict else "surrogateescape").removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise typemerge.InputError(
            f"{path}: offset {error.start:#x}: not text in {name.upper()}; {ENCODING_CURE}"
        ) from None
    if "\0" in text:
        raise typemerge.InputError(f"{path}: not text, as it holds null characters; {ENCODING_CURE}")
    if not text.isascii():
        from typemerge._base.files import nameable

        text = nameable(text)
    return text.partition("\x1a")[0]  # The end-of-file mark that `copy` appends.
