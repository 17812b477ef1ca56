"""Damaged objects and PDBs through `verify`."""

import jobs
import seeds

import typemerge


def case(rng):
    inputs = seeds.damaged_objects(rng) if rng.random() < 0.4 else [seeds.damaged_pdb(rng)]
    if result := jobs.attempt(typemerge.verify, inputs, jobs=rng.choice([1, 3])):
        assert all(str(finding).isprintable() for finding in result.findings)
