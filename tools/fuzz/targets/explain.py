"""Damaged objects and PDBs through `stats`, `odr` and `dump`, as text and as JSON."""

import jobs
import seeds

COMMANDS = (["stats"], ["odr"], ["dump"], ["dump", "--ids"])


def case(rng):
    inputs = seeds.damaged_objects(rng) if rng.random() < 0.7 else [seeds.damaged_pdb(rng)]
    if rng.random() < 0.5:  # The sound twin of a damaged class is what `odr` looks for.
        inputs.append(seeds.sound_pdb(rng))
    jobs.command(*rng.choice(COMMANDS), *inputs, *rng.choice([[], ["--json", "-"]]))
