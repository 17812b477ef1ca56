"""Runs the public jobs, and checks what must hold for any input."""

import json

import typemerge

from support.running import cli

accepted: list[bool] = []  # For each job of the current case, so that a run can show how deep it got.


def attempt(job, *arguments, **options):
    """The job's result, or None if it refused the input in the proper way."""
    try:
        result = job(*arguments, **options)
    except typemerge.TypemergeError as error:
        assert str(error).isprintable(), error
        accepted.append(False)
        return None
    json.dumps(result.as_json(), allow_nan=False)
    accepted.append(True)
    return result


def command(*arguments):
    """Run a command line, which also puts the job's result into words."""
    _, out, err = cli(*arguments)
    assert (out + err).replace("\n", "").isprintable(), ascii(out + err)
    assert "typemerge: error: out of memory" not in err
    accepted.append("typemerge: error" not in err)


def link(rng, inputs, **options):
    """Link with options chosen by chance. What comes out must be fit to go in again."""
    options |= {"hasher": rng.choice(["auto"] * 3 + ["sha1", "blake3"]), "exact": rng.random() < 0.2}
    if result := attempt(typemerge.link, inputs, "out.pdb", jobs=rng.choice([1, 1, 3]), **options):
        assert all(map(str.isprintable, result.warnings)), result.warnings
        again = typemerge.link("out.pdb", "again.pdb", jobs=1)
        assert again.input_records == result.tpi_records + result.ipi_records
        assert not again.warnings or not again.input_records, again.warnings
    return result
