"""Response files that name objects and each other, through `link`."""

import jobs
import mutate
import seeds

from support.objects import types_object
from support.running import put

WORDS = ["a.obj", '"é b.obj"', "*.obj", "?.OBJ", ".\\a.obj", '"a".obj']
ODD_WORDS = [
    '"',
    '""',
    '\\"',
    "\\\\",
    "@",
    "@0.rsp",
    "@a.obj",
    "[",
    "[*",
    "\0",
    "\x1a",
    "\ufeff",
    "漢",
    "x" * 5000,
    "?" * 300,
]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def case(rng):
    for name in ("a.obj", "é b.obj"):
        put(name, types_object(seeds.BASE))
    for number in range(3):
        words = rng.choices(WORDS + [f"@{later}.rsp" for later in range(number + 1, 3)], k=rng.randint(0, 6))
        words += rng.choices(ODD_WORDS, k=rng.choice([0, 0, 0, 1, 3]))
        rng.shuffle(words)
        text = "".join(word + rng.choice([" ", "\t", "\n", "\r\n"] * 5 + [""]) for word in words)
        data = text.encode(rng.choice(ENCODINGS), "replace")
        data = mutate.raw(rng, data) if rng.random() < 0.3 else data
        put(f"{number}.rsp", data.replace(b"**", b"*"))  # After a backslash, ** would walk the whole disk.
    jobs.link(rng, "@0.rsp")
