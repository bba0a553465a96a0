"""Starts a worker, and ends after its one healthy copy. The worker lives until a file "reported" exists."""

import ctypes
import os
import subprocess
import sys
import time

if sys.argv[1:] == ["worker"]:
    from cuda_driver import cuda, on_device, pinned

    cuda.cuMemcpyHtoD_v2(on_device(1 << 20), pinned(1 << 20), ctypes.c_size_t(1 << 20))
    print(flush=True)
    deadline = time.monotonic() + 200
    while not os.path.exists("reported") and time.monotonic() < deadline:
        time.sleep(0.05)
else:
    worker = subprocess.Popen(
        [sys.executable, __file__, "worker"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    worker.stdout.readline()
