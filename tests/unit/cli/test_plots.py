"""The frame that every plot is drawn in."""

import sys

import pytest

from typemerge import TypemergeError, UsageError, stats
from typemerge._cli.commands.stats import plot_stats
from typemerge._cli.plots import check_plot, label, plotting

from support.tools import FIXTURES

pytest.importorskip("matplotlib")


@pytest.mark.parametrize(("name", "magic"), [("p.PNG", b"\x89PNG"), ("p.svg", b"<?xml"), ("p.pdf", b"%PDF")])
def test_any_text_is_drawn_in_the_format_of_the_extension(tmp_path, recwarn, name, magic):
    with plotting(str(tmp_path / name), 6, 2) as figure:
        figure.suptitle(label("$\\frac{$ \x00\udcff \u578b"))
    assert (tmp_path / name).read_bytes().startswith(magic)
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]


def test_a_failure_keeps_the_old_file(tmp_path):
    (path := tmp_path / "p.png").write_bytes(b"old")
    with pytest.raises(ZeroDivisionError), plotting(str(path), 2, 2):
        raise ZeroDivisionError
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_what_cannot_be_drawn_is_refused(monkeypatch):
    with pytest.raises(UsageError, match=r"\.png, \.svg, \.pdf"):
        check_plot("a.obj")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(TypemergeError, match=r"typemerge\[plot\]"):
        check_plot("p.png")


def test_the_panels_of_stats_have_one_scale(monkeypatch):
    figures = []
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda figure, *_, **__: figures.append(figure))
    plot_stats("p.png", stats([FIXTURES / "a.obj", FIXTURES / "b.obj"], by="kind"))
    given, merged = figures[0].axes
    assert given.get_xlim() == merged.get_xlim()
    assert sum(bar.get_width() for bar in given.patches) > sum(bar.get_width() for bar in merged.patches)


def test_a_long_label_keeps_both_ends():
    assert label("abcdefghij", 7) == "abc\N{HORIZONTAL ELLIPSIS}hij"
