"""Usage: system_service.py PROGRAM [ARGUMENT…]

Runs the program under the filter that SystemCallFilter=@system-service gives a unit: any other call kills it.
SYSTEM_SERVICE_CALLS may list the calls, for a host without systemd-analyze.
"""

import ctypes
import os
import subprocess
import sys

KILL_PROCESS, ALLOW = 0x80000000, 0x7FFF0000


def calls_in(group):
    lines = subprocess.check_output(["systemd-analyze", "syscall-filter", group], text=True).splitlines()[1:]
    for name in map(str.strip, lines):
        if name.startswith("@"):
            yield from calls_in(name)
        elif name and not name.startswith("#"):
            yield name


if __name__ == "__main__":
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(ctypes.c_uint(KILL_PROCESS)))
    for call in os.environ.get("SYSTEM_SERVICE_CALLS", "").split() or calls_in("@system-service"):
        seccomp.seccomp_rule_add(rules, ALLOW, seccomp.seccomp_syscall_resolve_name(call.encode()), 0)
    assert seccomp.seccomp_load(rules) == 0
    os.execvp(sys.argv[1], sys.argv[1:])
