"""Edits of a corpus, and links that follow them. Only private copies of one object change, never the corpus.

Each edit adds a struct to a source file early in the link order, and a statement that uses it to a function there.
That moves the address of nearly every other function in the program.
"""

from __future__ import annotations

import json
import os
import shutil
import statistics
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import corpus
from lab import LLD, Entrant, Lab, drop_in_words, like, listing, lld_inputs, objects, once, read_all

from typemerge._tools.bench.measure import TYPEMERGE
from typemerge._tools.bench.phases import with_reported_phases


def edited_source(original: Path, count: int) -> str:
    structs = "".join(f"struct added_{n} {{ int first; long second; }};\n" for n in range(count))
    statements = "".join(f"    added_{n} v{n} = {{sum, {n}}}; sum += v{n}.first * v{n}.second;\n" for n in range(count))
    return f'#include "{original}"\n{structs}int edited_function(int sum) {{\n{statements}    return sum;\n}}\n'


class Edits:
    """The versions of one object, and the images that go with them. What is made once is kept."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._folder = lab.kept / "edits"
        self._folder.mkdir(exist_ok=True)
        paths = objects(lab.full)
        sizes = list(map(os.path.getsize, paths))
        # In GoogleTest's later files, `corpus` has renamed symbols that a new compile would define again.
        early = range(1 if lab.scale else len(paths) // 20)
        usual = statistics.median(sizes)
        self.position = min(early, key=lambda position: abs(sizes[position] - usual))
        self.original = Path(paths[self.position])

    def object(self, count: int) -> Path:
        """As it is after this many edits."""
        path = self._folder / f"{count}.obj"
        if not path.exists():
            source = self._folder / "edited.cpp"
            command, original = corpus.how_compiled(self._lab.full.parent, self.original, source, path)
            source.write_text(edited_source(original, count))
            once(*command)
        return path

    def inputs(self, model: Path, folder: Path) -> tuple[Path, Path]:
        """An input set like `model` with an object of its own, and the path of that."""
        paths, own = list(map(Path, objects(model))), folder / self.original.name
        paths[self.position] = own
        return like(model, folder, paths), own

    def image(self, count: int) -> tuple[Path, Path]:
        """The image and the map that lld links after this many edits."""
        image, linker_map = self._folder / f"{count}.exe", self._folder / f"{count}.map"
        if not image.exists():
            inputs, own = self.inputs(self._lab.full, self._folder / "linking")
            shutil.copyfile(self.object(count), own)
            once(LLD, *lld_inputs(inputs), f"/out:{own.parent / 'a.exe'}", f"/map:{linker_map}")
            os.replace(own.parent / "a.exe", image)
        return image, linker_map


class Relink(Entrant):
    """A link that keeps its outputs and its state in a folder of its own, and gets one more edit before each run."""

    def __init__(
        self, name: str, words: Sequence[object], folder: Path, edit: Callable[[int], object], count: int = -1
    ) -> None:
        self.count = count  # Of the edits so far; -1 until the first link.
        self.folder = folder
        self.reports: list[dict] = []  # What each run's `--json` says under "incremental".
        self._edit = edit
        super().__init__(words, name, before=self._next_edit)

    def _next_edit(self) -> None:
        self.count += 1
        self._edit(self.count)

    def run(self, warmup: bool = False) -> None:
        super().run(warmup)
        if not self.failure and (report := self.folder / "link.json").exists():
            self.series.runs[-1] = with_reported_phases(self.series.runs[-1], str(report))
            self.reports.append(json.loads(report.read_bytes())["incremental"])

    def run_unmeasured(self) -> None:
        self.run()
        self.series.runs.clear()


def _started(lab: Lab, link: Relink, ahead: Callable[[int], object]) -> Relink:
    """Make the first link if there was none, and whatever the runs to come will need."""
    if link.count < 0:
        link.run_unmeasured()
    for count in range(link.count + 1, link.count + 1 + lab.runs):
        ahead(count)
    link.reports.clear()
    return link


def _link_words(inputs: Path, *flags: object) -> list[object]:
    outputs = ("-o", inputs / "a.pdb", "--json", inputs / "link.json")
    return [*TYPEMERGE, "link", listing(inputs), "--incremental", *outputs, *flags]


def types_relink(lab: Lab) -> Relink:
    edits = Edits(lab)
    inputs, own = edits.inputs(lab.types, lab.scratch / "relink-types")

    def edit(count: int) -> None:
        own.write_bytes(corpus.types_only(edits.object(count).read_bytes()))

    link = Relink(f"typemerge link --incremental, {lab.types.name}", _link_words(inputs), inputs, edit)
    return lab.enter(_started(lab, link, edits.object))


def drop_in_relink(lab: Lab) -> Relink:
    edits = Edits(lab)
    inputs, own = edits.inputs(lab.full, lab.scratch / "relink-drop-in")

    def edit(count: int) -> None:
        shutil.copyfile(edits.object(count), own)
        read_all(objects(inputs))

    words = [*drop_in_words(), *lld_inputs(inputs), "/debug", "/incremental", f"/out:{inputs / 'a.exe'}"]
    link = Relink(f"typemerge-link /debug /incremental, {lab.full.name}", words, inputs, edit)
    return lab.enter(_started(lab, link, edits.object))


def _image_link(lab: Lab, name: str, folder: Path, edits: Edits, earlier_edits: int = 0) -> Relink:
    inputs, own = edits.inputs(lab.full, folder)
    image, linker_map = folder / "a.exe", folder / "a.map"

    def edit(count: int) -> None:
        shutil.copyfile(edits.object(count), own)
        if earlier_edits and count <= earlier_edits:  # These images are needed once, and too large to keep.
            once(LLD, *lld_inputs(inputs), f"/out:{image}", f"/map:{linker_map}")
        else:
            for made, copy in zip(edits.image(count), (image, linker_map), strict=True):
                shutil.copyfile(made, copy)

    words = _link_words(inputs, "--image", image, "--map", linker_map, "--stamp")
    return Relink(f"typemerge link --incremental --image --map --stamp, {name}", words, folder, edit)


@cache
def _first_image_relink(lab: Lab) -> Relink:
    edits = Edits(lab)
    return _started(lab, _image_link(lab, lab.full.name, lab.scratch / "relink-image", edits), edits.image)


def image_relink(lab: Lab) -> Relink:
    return lab.enter(_first_image_relink(lab))


def aged_relink(lab: Lab) -> tuple[Relink, dict[str, int]]:
    """A link that has been through `lab.edit_count` edits, and what they came to. A kept one is not made again."""
    edits, folder, total = Edits(lab), lab.kept / f"after-{lab.edit_count}-edits", lab.edit_count
    record = folder / "aged.json"
    if not record.exists():
        shutil.rmtree(folder, ignore_errors=True)
    link = _image_link(lab, f"{lab.full.name} after {total} edits", folder, edits, total)
    if not record.exists():
        while link.count < total:
            print(f"edit {link.count + 1} of {total}", file=sys.stderr)
            link.run_unmeasured()
            link.raise_failure()
        fresh = lab.scratch / "fresh.pdb"
        once(*TYPEMERGE, "link", listing(folder), "--image", folder / "a.exe", "--map", folder / "a.map", "-o", fresh)
        in_full = sum(not report["reused"] for report in link.reports[1:])
        sizes = {"bytes": (folder / "a.pdb").stat().st_size, "fresh_bytes": fresh.stat().st_size}
        record.write_text(json.dumps({"in_full": in_full, **sizes}))
    elif (folder / edits.original.name).read_bytes() != edits.object(total).read_bytes():
        link.count = total - 1  # An earlier measurement went on from here, so its edits are taken back first.
        link.run_unmeasured()
    link.count = total
    return lab.enter(_started(lab, link, edits.image)), json.loads(record.read_text())
