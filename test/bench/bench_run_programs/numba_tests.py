"""Runs those of Numba's own CUDA tests that copy most, and prints each one's outcome as JSON.

They go through unittest, since Numba does not ship the conftest.py that pytest would need.
They need the packages filecheck and cffi.
"""

import faulthandler
import json
import os
import unittest

MODULES = [
    "cudadrv.test_array_attr",
    "cudadrv.test_cuda_devicerecord",
    "cudadrv.test_cuda_driver",
    "cudadrv.test_cuda_memory",
    "cudadrv.test_cuda_ndarray",
    "cudadrv.test_events",
    "cudadrv.test_host_alloc",
    "cudadrv.test_pinned",
    "cudadrv.test_streams",
    "cudapy.test_multithreads",
    "cudadrv.test_reset_device",
]


def cases_in(suite):
    for each in suite:
        yield from cases_in(each) if isinstance(each, unittest.TestSuite) else [each]


def outcome_of(case):
    result = unittest.TestResult()
    unittest.TestSuite([case]).run(result)
    for _, traceback in result.errors + result.failures:
        print(case.id(), traceback.splitlines()[-1])
    return "failed" if not result.wasSuccessful() else "skipped" if result.skipped else "passed"


if __name__ == "__main__":
    faulthandler.enable()
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    tests = unittest.defaultTestLoader.loadTestsFromNames(f"numba.cuda.tests.{name}" for name in MODULES)
    print(json.dumps({case.id(): outcome_of(case) for case in cases_in(tests)}), file=answers, flush=True)
