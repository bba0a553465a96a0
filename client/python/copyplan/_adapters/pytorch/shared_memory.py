"""Frees the shared memory in which a DataLoader's workers deliver, while other threads run.

PyTorch keeps the GIL while it unmaps such a batch and its pages are freed. For 150 MB that stops the training
loop for tens of milliseconds. So both are done here, by calls that release the GIL.
"""

import contextlib
import ctypes
import mmap
import os
from typing import Any

_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


class SharedBatch:
    """Holds a batch's storages while its tensors go, so that those free nothing themselves."""

    def __init__(self, torch: Any) -> None:
        self._users_of: Any = getattr(torch._C, "_storage_Use_Count", None)
        self._storages: list[Any] = []

    def hold(self, tensors: list[Any]) -> None:
        if self._users_of is not None:
            storages = (tensor.untyped_storage() for tensor in tensors if tensor.is_shared())
            self._storages = list({storage.data_ptr(): storage for storage in storages}.values())

    def release(self) -> None:
        while self._storages:
            # No name may hold the storage: PyTorch must have closed its descriptor before we close ours.
            descriptor = self._unmap_pages(self._storages.pop())
            if descriptor is not None:
                os.close(descriptor)  # It is the file's last, so the pages go with it.

    def _unmap_pages(self, storage: Any) -> int | None:
        """Returns a new descriptor of its file. None if a tensor still uses it, or it has none."""
        with contextlib.suppress(AttributeError, RuntimeError, OSError):  # PyTorch may rename these.
            if self._users_of(storage._cdata) == 1:
                # Only a shared mapping has a descriptor, and that advice leaves its bytes as they are.
                descriptor = os.dup(storage._get_shared_fd())
                _madvise(storage.data_ptr(), storage.nbytes(), mmap.MADV_DONTNEED)
                return descriptor
        return None
