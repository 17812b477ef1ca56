"""Runs Windows programs. One prefix, which takes seconds to make, serves all tests."""

import os
import subprocess

import pytest

from support.tools import need


@pytest.fixture(scope="session")
def wine(tmp_path_factory):
    """A function that runs a command under Wine and returns the finished process."""
    if os.name == "nt":
        pytest.skip("Wine is for other systems")
    program = need("wine")
    environment = os.environ | {
        "WINEPREFIX": str(tmp_path_factory.mktemp("wine")),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
    }
    # Wine's services outlive a command and would hold a pipe open, so they are started without one.
    quiet = {"env": environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "timeout": 300}
    subprocess.run([program, "wineboot", "--init"], **quiet)

    def run(*command, input=""):
        with open("wine.log", "w+", errors="replace") as log:
            done = subprocess.run([program, *command], input=input, text=True, **quiet | {"stdout": log, "stderr": log})
            log.seek(0)
            done.stdout = log.read()
        return done

    yield run
    subprocess.run([need("wineserver"), "--kill"], **quiet)
