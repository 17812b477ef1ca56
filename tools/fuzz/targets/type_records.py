"""Type records of every kind, with and without stored hashes, through `link`."""

import jobs
import mutate
import seeds

from support.objects import debug_h, types_object
from support.running import put


def case(rng):
    sound = seeds.some_records(rng)
    inputs = []
    for name in rng.sample(["a.obj", "b.obj", "sound.obj"], rng.randint(1, 3)):
        records = sound if name == "sound.obj" else mutate.records(rng, sound)
        # Stored digests are believed, so with few to choose from they lie about what a record is.
        choices = rng.choice([3, 200])
        hashes = debug_h([bytes([rng.randrange(choices)]) * 8 for _ in records], rng.randint(1, 2))
        inputs.append(put(name, types_object(records, more=[hashes] * (rng.random() < 0.4))))
    jobs.link(rng, inputs)
