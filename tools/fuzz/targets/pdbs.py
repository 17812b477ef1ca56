"""PDBs as inputs and as type servers, through `link`."""

import jobs
import seeds

from support.running import put


def case(rng):
    pdb = seeds.damaged_pdb(rng)
    objects = [put(*file) for file in seeds.msvc_like(rng).items()]
    jobs.link(rng, rng.choice([[pdb], objects, [*objects, pdb]]))
