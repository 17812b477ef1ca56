"""Every layer of an object, through `link`."""

import jobs
import seeds


def case(rng):
    jobs.link(rng, seeds.damaged_objects(rng))
