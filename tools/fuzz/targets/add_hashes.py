"""Damaged objects and sidecars through `hash`. Storing hashes must not change what `link` writes."""

from pathlib import Path

import jobs
import mutate
import seeds

import typemerge


def guid_of(inputs):
    linked = jobs.attempt(typemerge.link, inputs, "out.pdb", exact=True, jobs=1)
    return linked and linked.guid


def case(rng):
    inputs, sidecar = seeds.damaged_objects(rng), rng.random() < 0.4
    before, files = guid_of(inputs), set(Path().iterdir())
    jobs.attempt(typemerge.add_hashes, inputs, sidecar=sidecar, jobs=rng.choice([1, 3]))
    for path in sorted(set(Path().iterdir()) - files):
        if rng.random() < 0.5:
            path.write_bytes(mutate.raw(rng, path.read_bytes()))
    assert before is None or guid_of(inputs) == before
    jobs.attempt(typemerge.add_hashes, inputs, sidecar=sidecar, check=True, jobs=1)
    jobs.attempt(typemerge.add_hashes, inputs, sidecar=sidecar, strip=True, jobs=1)
    assert before is None or guid_of(inputs) == before
