"""What every `--plot FILE` shares. matplotlib is optional, and is imported only here, on first use."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from typemerge._base.errors import TypemergeError, UsageError
from typemerge._base.outputs import replacing
from typemerge._base.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure
else:
    Axes = Any

# Each format, with the metadata to leave out so that equal figures give equal files.
_FORMATS: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_STYLE: dict[Any, object] = {
    # Names from inputs hold dollar signs, which would otherwise start a formula.
    "text.parse_math": False,
    "svg.hashsalt": "typemerge",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "grid.alpha": 0.3,
    "legend.frameon": False,
}


def check_plot(path: str) -> str:
    """Return the format of `path`, or raise if it cannot be drawn. Call this before any long work."""
    extension = os.path.splitext(path)[1][1:].lower()
    if extension not in _FORMATS:
        raise UsageError(f"{path}: the name of a plot must end in one of {', '.join(f'.{f}' for f in _FORMATS)}")
    try:
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise TypemergeError('--plot needs matplotlib; install it with: pip install "typemerge[plot]"') from error
    return extension


@contextmanager
def plotting(path: str, width: float, height: float) -> Iterator["Figure"]:
    """Yield an empty figure, sized in inches, which takes the place of `path` if the block succeeds.

    Text is never read as a formula, so a logarithmic axis needs a formatter that writes plain numbers.
    """
    extension = check_plot(path)
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure
        with replacing(path) as file:
            figure.savefig(file, format=extension, dpi=110, metadata=_FORMATS[extension])


def label(text: str, most: int = 60) -> str:
    """Text from an input, made fit to draw: control characters are escaped, and a long middle is left out."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}\N{HORIZONTAL ELLIPSIS}{text[-((most - 1) // 2) :]}"
