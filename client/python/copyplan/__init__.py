"""Measured advice on moving data between host and GPU, and copies that follow it.

>>> copyplan.plan("15MB", direction="d2h", reuse=100).best.strategy
>>> model = copyplan.to(model, "cuda")
>>> back = copyplan.download(copyplan.upload(array))

These functions are the methods of one Client that the process shares.
"""

from ._client import Client, Question
from ._copies import Outcome, Ticket, last_outcome
from ._errors import (
    BadInputError,
    Error,
    NoSuchDeviceError,
    NotPermittedError,
    NotReadyError,
    UnreachableError,
)
from ._files import read_metadata
from ._native import version as _version
from ._plans import Answer, Candidate, Cause, Device, Diagnosis, Plan

__version__ = _version()

_shared = Client()
plan = _shared.plan
diagnose = _shared.diagnose
question = _shared.question
refresh = _shared.refresh
prepare = _shared.prepare
to = _shared.to
prefetch = _shared.prefetch
upload = _shared.upload
download = _shared.download
upload_async = _shared.upload_async
download_async = _shared.download_async
upload_pieces = _shared.upload_pieces
download_pieces = _shared.download_pieces
empty = _shared.empty
pinned_empty = _shared.pinned_empty
registered = _shared.registered
load = _shared.load
save = _shared.save

__all__ = [
    "Answer",
    "BadInputError",
    "Candidate",
    "Cause",
    "Client",
    "Device",
    "Diagnosis",
    "Error",
    "NoSuchDeviceError",
    "NotPermittedError",
    "NotReadyError",
    "Outcome",
    "Plan",
    "Question",
    "Ticket",
    "UnreachableError",
    "diagnose",
    "download",
    "download_async",
    "download_pieces",
    "empty",
    "last_outcome",
    "load",
    "pinned_empty",
    "plan",
    "prefetch",
    "prepare",
    "question",
    "read_metadata",
    "refresh",
    "registered",
    "save",
    "to",
    "upload",
    "upload_async",
    "upload_pieces",
]
