"""The model's round trip as a process makes it the first time, when each tensor gets a new mapping.

Once glibc has freed such a mapping it serves that size from its heap, which keeps the pages. Setting the
threshold to its own first value stops that, so that every round is like the first.
"""

import ctypes

from turns import serve

M_MMAP_THRESHOLD = -3


def first_round_trip():
    import models  # After mallopt, so that the heap stays small.

    return models.round_trip()


ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 128 << 10)
serve(first_round_trip)
