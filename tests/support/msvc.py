"""Microsoft's compiler and linker, which only settings can name."""

import os

import pytest

CL, LINK_EXE = os.environ.get("TYPEMERGE_CL"), os.environ.get("TYPEMERGE_LINK_EXE")
needs_msvc = pytest.mark.skipif(not (CL and LINK_EXE), reason="set TYPEMERGE_CL and TYPEMERGE_LINK_EXE")
