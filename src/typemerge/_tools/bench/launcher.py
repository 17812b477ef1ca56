"""Runs a command on Linux or macOS and prints what it cost. This is a script, started once for each run.

A process's peak memory starts from the size of the one that it was forked from, so the measuring process, which may
be large, must not be the parent. That is also why this imports so little.
"""

import os
import signal
import sys
import time


def main(program: str, arguments: list[str]) -> None:
    if sys.platform == "win32":
        sys.exit("Windows has no fork; windows.py measures there")
    # A handler, unlike SIG_IGN, does not pass to the command.
    signal.signal(signal.SIGTERM, lambda *_: None)
    began = time.perf_counter_ns()
    child = os.fork()
    if child == 0:
        try:
            os.dup2(2, 1)  # Standard output is for the figures alone.
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it.
            os.execv(program, arguments)
        except OSError as error:
            os.write(2, f"{error.strerror}\n".encode())
        finally:
            os._exit(127)
    _, status, usage = os.wait4(child, 0)
    wall_ns = time.perf_counter_ns() - began
    cpu_ns = 1000 * (round(usage.ru_utime * 1e6) + round(usage.ru_stime * 1e6))
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(os.waitstatus_to_exitcode(status), wall_ns, cpu_ns, peak_bytes)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
