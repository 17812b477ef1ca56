"""One type record, cut at every length, as the last thing in its section, through `link`.

Chance seldom finds the one length at which a check is short by a few bytes, so each is tried.
"""

import jobs
import seeds

import typemerge

from support import records as r
from support.leaves import MEMBERS, NUMERICS, spell
from support.objects import types_object
from support.running import put


def case(rng):
    whole = rng.choice([record for record in seeds.EVERY_KIND if r.kind_of(record) != 0x1203])
    if rng.random() < 0.3:
        whole = r.field_list(spell(rng.choice(list(MEMBERS.values())), 0x1000, number=rng.choice(NUMERICS)))
    for size in range(4, len(whole)):
        cut = r.record(r.kind_of(whole), whole[4:size], padded=False)
        jobs.attempt(typemerge.link, put("a.obj", types_object([*seeds.BASE, cut])), "out.pdb", jobs=1)
