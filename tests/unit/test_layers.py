"""import-linter reads only Python. This holds the kernels to the same layers, and Python's imports of kernels too."""

import re
import tomllib

from support.tools import ROOT

PACKAGE = ROOT / "src" / "typemerge"
(CONTRACT,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
DEPTH = {name: depth for depth, row in enumerate(CONTRACT["layers"]) for name in row.split(" | ")}


def wrong_imports(package, text):
    imported = re.findall(r"^\s*(?:from|c?import) typemerge\.(\w+)", text, re.M)
    return [other for other in imported if other != package and DEPTH[other] <= DEPTH[package]]


def test_imports_and_cimports_go_down():
    sources = [path for path in PACKAGE.glob("*/**/*") if path.suffix in (".py", ".pyi", ".pyx", ".pxd")]
    assert sum(path.suffix == ".pyx" for path in sources) > 20
    found = {path: wrong_imports(path.relative_to(PACKAGE).parts[0], path.read_text("utf-8")) for path in sources}
    assert {path: wrong for path, wrong in found.items() if wrong} == {}


def test_an_import_upwards_or_sideways_is_seen():
    text = "from typemerge._link.x cimport y\n    cimport typemerge.ghash._table\nfrom typemerge._base.a import b\n"
    assert wrong_imports("pdb", text) == ["_link", "ghash"]


def test_the_pdb_format_knows_nothing_of_coff():
    assert not [path for path in PACKAGE.glob("pdb/**/*.p[yx]*") if b"typemerge.coff" in path.read_bytes()]


def test_every_kernel_has_a_stub():
    assert not [path for path in PACKAGE.rglob("*.pyx") if not path.with_suffix(".pyi").exists()]
