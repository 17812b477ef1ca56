"""Starts `typemerge-link` and `ld.typemerge`. A link in which typemerge has no part goes to the linker at once.

It is in no package for the reason that `_request.py` gives.
"""

import sys

import typemerge
from typemerge._request import Request


def run(mingw: bool = False) -> None:
    arguments, request = sys.argv[1:], None
    try:
        request = Request(arguments, mingw)
        if request.least_input and request.wants_pdb and not request.why_the_linkers:
            from typemerge._dropin.command_files import is_small

            request.why_the_linkers = "its inputs are below TYPEMERGE_MIN_INPUT" if is_small(request) else None
        if request.is_passed_on and not (request.log or {"--help", "--version"} & {*arguments}):
            request.linker.become(request.as_given)
    except (typemerge.TypemergeError, OSError):
        pass  # `main` takes the same steps again, and reports what fails.
    except KeyboardInterrupt:
        print("typemerge: error: interrupted", file=sys.stderr)
        sys.exit(130)

    from typemerge._cli.drop_in import main

    main(arguments, mingw, request)


def run_mingw() -> None:
    run(mingw=True)
