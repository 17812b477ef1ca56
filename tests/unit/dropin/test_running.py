"""The linker as a process."""

import os
import sys
import time
from pathlib import Path

import pytest

from typemerge._dropin.running import Runner
from typemerge._request import RealLinker


@pytest.mark.skipif(sys.platform != "win32", reason="it needs job objects")
def test_a_linker_that_has_started_itself_again_is_stopped_whole(monkeypatch):
    monkeypatch.setenv("TYPEMERGE_LINKER", sys.executable)
    child = "import time; image = open('app.exe', 'w'); time.sleep(60)"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    with Runner(RealLinker(False), []).link(["-c", parent], (), hold=True) as run:
        while run.is_at_work() and not Path("app.exe").exists():
            time.sleep(0.05)
    os.unlink("app.exe")  # Windows refuses while the child has it open.
