"""The lines of a linker map, through `link --image`."""

import re

import jobs
import mutate
import seeds

from support.running import put

OWNERS = [
    b"",
    b"a.obj",
    b"x:a.obj",
    b"b.obj",
    b"<absolute>",
    b"<common>",
    b":",
    b"a.lto.obj",
    b"\xff\x1b",
    b"f i c.obj",
]


def other_number(rng, line):
    if not (numbers := list(re.finditer(rb"[0-9a-f]{4,16}", line))):
        return line
    found = rng.choice(numbers)
    value = rng.choice([int(found[0], 16) + rng.choice([-4096, -16, -1, 1, 16, 4096]), rng.choice(mutate.EDGES)])
    return line[: found.start()] + b"%0*x" % (len(found[0]), value % 16 ** len(found[0])) + line[found.end() :]


def case(rng):
    files = seeds.program(rng)
    lines = files["app.map"].splitlines()
    for _ in mutate.a_few(rng):
        at = rng.randrange(len(lines))
        line = lines[at]
        lines[at : at + 1] = rng.choice(
            [
                [],
                [line, rng.choice(lines)],
                [other_number(rng, line)],
                [line, other_number(rng, line)],
                [line.rpartition(b" ")[0] + b" " + rng.choice(OWNERS)],
                [line[:21] + rng.choice([b" ", b"\0", b"@ILT+", b"x" * 70000]) + line[21:]],
                [mutate.raw(rng, line)],
            ]
        )
    text = rng.choice([b"\n", b"\r\n"]).join([*lines, b""])
    files["app.map"] = mutate.raw(rng, text) if rng.random() < 0.1 else text
    jobs.link_program(rng, [put(*file) for file in files.items()])
