"""Runs a command on Windows inside a job object, which counts for every process that the command starts.

That matters even for one program: in a virtual environment, python.exe is a stub that starts the real one.
"""

import ctypes
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from ctypes import byref, c_int64, c_size_t, c_void_p, sizeof
from typing import IO, Any

assert sys.platform == "win32"

CREATE_SUSPENDED = 0x4
PROCESS_ALL_ACCESS = 0x1FFFFF
JOB_BASIC_ACCOUNTING, JOB_EXTENDED_LIMITS = 1, 9
_TICK_NS = 100


class _Accounting(ctypes.Structure):  # JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
    _fields_ = (("TotalUserTime", c_int64), ("TotalKernelTime", c_int64), ("rest", c_int64 * 4))


class _ExtendedLimits(ctypes.Structure):  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
    _fields_ = (
        ("BasicLimitInformation", c_int64 * 8),
        ("IoInfo", c_int64 * 6),
        ("MemoryLimits", c_size_t * 2),
        ("PeakProcessMemoryUsed", c_size_t),
        ("PeakJobMemoryUsed", c_size_t),
    )


_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateJobObjectW.restype = _kernel32.OpenProcess.restype = c_void_p


def run_counted(
    program: str, arguments: Sequence[str], log: IO[bytes], timeout: float | None
) -> tuple[int, int, int, int]:
    """Return the exit status, wall time, CPU time and peak committed memory. What is not counted is 0."""
    with ExitStack() as stack:

        def owned(handle: int | None) -> c_void_p:
            stack.callback(_kernel32.CloseHandle, c_void_p(_checked(handle)))
            return c_void_p(handle)

        job = owned(_kernel32.CreateJobObjectW(None, None))
        began = time.perf_counter_ns()
        # Suspended, so that it starts no child before it is in the job.
        child = subprocess.Popen(
            arguments,
            executable=program,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            creationflags=CREATE_SUSPENDED,
        )
        try:
            process = owned(_kernel32.OpenProcess(PROCESS_ALL_ACCESS, False, child.pid))
            _checked(_kernel32.AssignProcessToJobObject(job, process))
            if ctypes.WinDLL("ntdll").NtResumeProcess(process):
                raise OSError("the process cannot be resumed")
            status = child.wait(timeout)
            wall_ns = time.perf_counter_ns() - began
        except BaseException:
            _kernel32.TerminateJobObject(job, 1)
            child.kill()
            child.wait()
            raise
        times, limits = _Accounting(), _ExtendedLimits()
        for kind, into in ((JOB_BASIC_ACCOUNTING, times), (JOB_EXTENDED_LIMITS, limits)):
            _checked(_kernel32.QueryInformationJobObject(job, kind, byref(into), sizeof(into), None))
        return status, wall_ns, _TICK_NS * (times.TotalUserTime + times.TotalKernelTime), limits.PeakJobMemoryUsed


def _checked(result: Any) -> Any:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result
