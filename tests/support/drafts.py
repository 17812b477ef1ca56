"""Links as the drop-in does when it has time to draft modules."""

from contextlib import contextmanager
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import typemerge
from typemerge._link import driver
from typemerge._link.linker import FinishedLinker


@contextmanager
def drafting(most=1 << 30):
    """Links behave as if the linker ended after so many drafts. Yields, by object, whether its draft was used."""
    used, asked, build_modules = {}, count(), driver.build_modules

    def watched(name, draft):
        return SimpleNamespace(builder=draft.builder, settle=lambda place: used.setdefault(name, draft.settle(place)))

    def build_watching(ctx):
        ctx.drafts = {key: watched(key[0].name, draft) for key, draft in ctx.drafts.items()}
        build_modules(ctx)

    with (
        patch.multiple(FinishedLinker, wait=lambda _, meanwhile: meanwhile(), is_at_work=lambda _: next(asked) <= most),
        patch.object(driver, "build_modules", build_watching),
    ):
        yield used


def drafts_used(inputs, most=1 << 30, **options):
    """The objects whose drafts were used, in a link that must give what one without drafts gives."""
    with drafting(0):  # It too merges the types first, and so meets the same fault first.
        plain = _outcome(inputs, options)
    with drafting(most) as used:
        assert _outcome(inputs, options) == plain
    return {name for name, settled in used.items() if settled}


def _outcome(inputs, options):
    try:
        return typemerge.link(inputs, "compared.pdb", **options).warnings, Path("compared.pdb").read_bytes()
    except typemerge.TypemergeError as error:
        return str(error)
