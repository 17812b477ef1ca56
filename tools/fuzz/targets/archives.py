"""Archives in every style, through `link`."""

import jobs
import mutate
import seeds

from support.objects import archive, import_member
from support.running import put


def case(rng):
    members = [*seeds.msvc_like(rng).items(), ("a long name for an import.dll", import_member())]
    style = rng.choice(["microsoft", "gnu", "bsd", "thin"])
    for member in members if style == "thin" else ():
        put(*member)
    data = archive(members, style)
    for _ in mutate.a_few(rng):
        data = mutate.archive_headers(rng, data)
    jobs.link(rng, put("x.lib", data))
