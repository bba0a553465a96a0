"""A save replaces links, and nobody gains or loses access by it."""

import errno
import itertools
import os
import struct
import tempfile
from pathlib import Path

import copyplan
import numpy as np
import pytest
from checkpoints import INDEX, SINGLE, forked, listed, loaded, save, status_of, strays, watching_calls

ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
# Each user has a group of the same number, and some are in the team too.
OWNER, COLLEAGUE, GUEST, STRANGER, TEAM = range(61001, 61006)
GROUPS = {OWNER: [], COLLEAGUE: [TEAM], GUEST: [], STRANGER: []}


def set_acl(path, name=ACL):
    """The owner and the guest may read and write, and nobody else anything."""
    entries = [(1, 6, -1), (2, 6, GUEST), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    try:
        os.setxattr(path, name, struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *e) for e in entries))
    except OSError as error:
        pytest.skip(f"needs ACLs: {error}")


def modes(folder):
    return {name: (folder / name).stat().st_mode & 0o777 for name in os.listdir(folder)}


@pytest.fixture
def shared():
    """A folder in which every user may write."""
    if os.geteuid():
        pytest.skip("needs root, to act as several users")
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        yield Path(name)


def succeeds_as(user, work):
    def switched():
        os.setgroups(GROUPS[user])
        os.setgid(user)
        os.setuid(user)
        if work() is False:
            os._exit(2)

    status = status_of(forked(switched))
    assert status in (0, 2)
    return status == 0


def who_may(folder):
    """Each user and right that holds for any file, and whether it holds for all."""
    return {
        (user, right, how)
        for user, right, how in itertools.product(GROUPS, (os.R_OK, os.W_OK), (any, all))
        if succeeds_as(user, lambda r=right, h=how: h(os.access(path, r) for path in folder.iterdir()))
    }


@pytest.mark.parametrize("shards", [0, 2])
def test_links_are_replaced_and_their_blobs_stay(tmp_path, shards):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    save(blobs, 1, shards)
    for blob in blobs.iterdir():
        blob.chmod(0o440)
        (snapshot / blob.name).symlink_to(blob)
    save(snapshot, 2, shards)
    assert (loaded(blobs), loaded(snapshot), strays(snapshot)) == (1, 2, set())
    assert not any(path.is_symlink() for path in snapshot.iterdir())
    assert set(modes(snapshot).values()) == {0o640}


def test_links_to_nothing_and_to_a_descriptor(tmp_path):
    (tmp_path / "a.npy").symlink_to("absent")
    copyplan.save(np.arange(3), tmp_path / "a.npy")
    assert os.listdir(tmp_path) == ["a.npy"]
    with (tmp_path / "a.npy").open() as file:
        (tmp_path / "stdout").symlink_to(f"/proc/self/fd/{file.fileno()}")
        with pytest.raises(copyplan.BadInputError, match="not a regular file"):
            copyplan.save({}, tmp_path / "stdout")


@pytest.mark.parametrize(("before", "after"), [(2, 2), (2, 3), (0, 2), (2, 0), (0, 0)])
@pytest.mark.parametrize("mode", [0o600, 0o664], ids=oct)
def test_the_mode_is_kept_and_never_wider_meanwhile(tmp_path, before, after, mode):
    def check(*_):
        assert not any(each & ~mode for each in modes(tmp_path).values())

    tmp_path.chmod(0o700)
    save(tmp_path, 1, before)
    for path in tmp_path.iterdir():
        path.chmod(mode)
    with watching_calls(check):
        save(tmp_path, 2, after)
    assert set(modes(tmp_path).values()) == {mode}


def test_tensors_of_a_private_shard_stay_private(tmp_path):
    save(tmp_path, 1, 2)
    for name, mode in zip([*listed(tmp_path), INDEX], (0o644, 0o600, 0o664), strict=True):
        (tmp_path / name).chmod(mode)
    save(tmp_path, 2, 3)
    assert [modes(tmp_path)[name] for name in [*listed(tmp_path), INDEX]] == [0o644, 0o600, 0o600, 0o664]


def test_an_acl_is_kept_and_none_is_inherited(tmp_path):
    save(tmp_path, 1, 0)
    set_acl(tmp_path, DEFAULT_ACL)
    save(tmp_path, 2, 0)
    assert ACL not in os.listxattr(tmp_path / SINGLE)

    set_acl(tmp_path / SINGLE)
    os.removexattr(tmp_path, DEFAULT_ACL)
    acl = os.getxattr(tmp_path / SINGLE, ACL)
    save(tmp_path, 3, 2)
    assert {os.getxattr(path, ACL) for path in tmp_path.iterdir()} == {acl}


@pytest.mark.parametrize(
    ("saver", "mode", "before", "after"),
    [
        (0, 0o640, 2, 3),
        (OWNER, 0o640, 0, 0),
        (COLLEAGUE, 0o660, 0, 0),
        (STRANGER, 0o646, 2, 2),
        (GUEST, "acl", 2, 3),
    ],
)
def test_whoever_saves_everyone_keeps_their_rights(shared, saver, mode, before, after):
    set_acl(shared, DEFAULT_ACL)
    os.removexattr(shared, DEFAULT_ACL)
    save(shared, 1, before)
    for path in shared.iterdir():
        os.chown(path, OWNER, TEAM)
        set_acl(path) if mode == "acl" else path.chmod(mode)
    rights = who_may(shared)
    if saver:
        assert succeeds_as(saver, lambda: save(shared, 2, after))
    else:
        save(shared, 2, after)
        assert {(path.stat().st_uid, path.stat().st_gid) for path in shared.iterdir()} == {(OWNER, TEAM)}
    assert (loaded(shared), who_may(shared)) == (2, rights)


@pytest.mark.parametrize(("mode", "allowed"), [(0o666, True), (0o660, False), (0o644, False)])
def test_without_acls_a_save_that_would_lock_the_owner_out_is_refused(shared, monkeypatch, mode, allowed):
    def refuse(*_):
        raise OSError(errno.ENOTSUP, "no ACLs")

    def attempt():
        try:
            save(shared, 2, 0)
        except PermissionError:
            return False

    save(shared, 1, 0)
    os.chown(shared / SINGLE, OWNER, TEAM)
    (shared / SINGLE).chmod(mode)
    monkeypatch.setattr(os, "setxattr", refuse)
    assert succeeds_as(COLLEAGUE, attempt) == allowed
    assert (loaded(shared), modes(shared)) == (1 + allowed, {SINGLE: mode})


def test_one_user_clears_up_after_another(shared):
    def die():
        with watching_calls(lambda name, _: name == "pwrite" and os._exit(2)):
            save(shared, 1, 2)

    assert not succeeds_as(OWNER, die)
    assert succeeds_as(STRANGER, lambda: save(shared, 2, 2))
    assert not strays(shared)
