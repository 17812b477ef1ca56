"""A damaged PDB and a sound one through `diff`."""

import jobs
import seeds


def case(rng):
    pair = rng.sample([seeds.damaged_pdb(rng), seeds.sound_pdb(rng)], 2)
    jobs.command("diff", *pair, *rng.choice([[], ["--json", "-"]]), *rng.choice([[], ["--addresses"]]))
