"""Damaged PDBs, in both containers, through `info`, `edit` and `publish`."""

from pathlib import Path

import jobs
import mutate
import seeds

import typemerge

from support.running import put


def case(rng):
    pdb = put("x.pdb", (mutate.compressed_pdb if rng.random() < 0.35 else mutate.pdb)(rng, seeds.finished_pdb(rng)))
    jobs.command("info", pdb, *rng.sample(["--sources", "--modules", "--streams"], rng.randint(0, 3)))
    jobs.attempt(typemerge.info, pdb, extract=rng.choice(["/names", "a.natvis"]))
    jobs.attempt(typemerge.publish, pdb, "store")
    keep = rng.choice([None, "publics", "lines", "lines"])
    changes = {"natvis": [put("b.natvis", "<b/>")], "streams": {"more": "b.natvis"}, "remove_streams": ["a.natvis"]}
    changes |= {"embed_sources": ["."], "compress": rng.random() < 0.5}
    chosen = {name: value for name, value in changes.items() if rng.random() < 0.25}
    if not jobs.attempt(typemerge.edit, pdb, "out.pdb", keep=keep, **chosen):
        assert not Path("out.pdb").exists()
    elif not typemerge.verify(pdb, jobs=1).findings:
        assert typemerge.verify("out.pdb", jobs=1).ok, typemerge.verify("out.pdb").findings
