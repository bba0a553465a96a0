"""Tests that what was written for version 1 still works. Never edit version1/: it is what users have."""

from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def version1():
    return Path(__file__).parent / "version1"


@pytest.fixture(scope="session", autouse=True)
def _isolated_session(tmp_path_factory):
    """Keeps the tests off the system's daemon and the user's files."""
    root = tmp_path_factory.mktemp("session")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("COPYPLAN_SOCKET", "COPYPLAN_DB", "COPYPLAN_PROFILE", "NOTIFY_SOCKET"):
            patch.delenv(name, raising=False)
        patch.setenv("COPYPLAN_SYSTEM_SOCKET", str(root / "absent.sock"))
        patch.setenv("XDG_STATE_HOME", str(root / "state"))
        patch.setenv("XDG_CACHE_HOME", str(root / "cache"))
        yield
