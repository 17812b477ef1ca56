"""Damaged objects through `pack`. If the originals link, so must the copies."""

import jobs
import seeds

import typemerge


def case(rng):
    inputs = seeds.damaged_objects(rng)
    packed = jobs.attempt(typemerge.pack, inputs, "packed", jobs=rng.choice([1, 3]))
    if packed and jobs.attempt(typemerge.link, inputs, "out.pdb", jobs=1):
        typemerge.link(packed.outputs, "out.pdb", jobs=1)
