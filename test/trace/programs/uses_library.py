"""Usage: uses_library.py BYTES"""

import sys

import offloader
from cuda_driver import cuda, on_device

SIZE = int(sys.argv[1])
offloader.generate(cuda, on_device(SIZE), SIZE)  # not_pinned
