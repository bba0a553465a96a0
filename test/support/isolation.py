"""Keeps a test session off the system's daemon and the user's files."""

import contextlib

import pytest

SOURCES = ("COPYPLAN_SOCKET", "COPYPLAN_DB", "COPYPLAN_PROFILE")


@contextlib.contextmanager
def isolated(tmp_path_factory, unset=SOURCES, cache=None):
    root = tmp_path_factory.mktemp("session")
    with pytest.MonkeyPatch.context() as patch:
        for name in unset:
            patch.delenv(name, raising=False)
        patch.setenv("COPYPLAN_SYSTEM_SOCKET", str(root / "absent.sock"))
        patch.setenv("XDG_STATE_HOME", str(root / "state"))
        patch.setenv("XDG_CACHE_HOME", str(root / "cache") if cache is None else cache)
        yield
