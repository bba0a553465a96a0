"""Who may read and write a file, carried over to the file that replaces it."""

import contextlib
import errno
import functools
import operator
import os
import pwd
import stat
import struct
from typing import NamedTuple

# A POSIX ACL, as linux/posix_acl_xattr.h lays it out. The kernel wants its entries sorted.
_ACL = "system.posix_acl_access"
_ACL_VERSION = struct.pack("<I", 2)
_ACL_ENTRY = struct.Struct("<HHI")
_NAMED_USER, _NAMED_GROUP = 2, 8
_OWNER, _GROUP, _MASK, _OTHERS = ((tag, 2**32 - 1) for tag in (1, 4, 16, 32))

Rights = dict[tuple[int, int], int]  # The permission bits for each tag and id.


class Access(NamedTuple):
    owner: int
    group: int
    rights: Rights
    own_rights: int  # Those of this process.
    is_link: bool


def access_of(path: str) -> Access:
    """For a link, that of the file behind it."""
    status = os.stat(path)
    try:
        entries = _ACL_ENTRY.iter_unpack(os.getxattr(path, _ACL)[len(_ACL_VERSION) :])
        rights = {(tag, who): bits for tag, bits, who in entries}
    except OSError as error:
        if error.errno not in (errno.ENODATA, errno.ENOTSUP):
            raise
        rights = {key: status.st_mode >> shift & 7 for key, shift in ((_OWNER, 6), (_GROUP, 3), (_OTHERS, 0))}
    own = sum(bit for bit in (os.R_OK, os.W_OK, os.X_OK) if os.access(path, bit, effective_ids=True))
    if is_link := stat.S_ISLNK(os.lstat(path).st_mode):
        # A cache may keep its files read-only. The copy that takes the link's place can be saved over.
        rights[_OWNER] |= os.W_OK
        own |= os.R_OK | os.W_OK
    return Access(status.st_uid, status.st_gid, rights, own, is_link)


def grant(descriptor: int, access: Access) -> None:
    """Only root can give a file away. For other users, an ACL names the former owner and group."""
    for owner, group in ((-1, access.group), (access.owner, -1)):
        with contextlib.suppress(OSError):
            os.fchown(descriptor, owner, group)
    status = os.fstat(descriptor)
    rights = _rights_under(access, status.st_uid, status.st_gid)
    entries = (_ACL_ENTRY.pack(tag, bits, who) for (tag, who), bits in sorted(rights.items()))
    try:
        # This also sets the mode, and drops the entries that the file has inherited from its folder.
        os.setxattr(descriptor, _ACL, _ACL_VERSION + b"".join(entries))
    except OSError:
        if not _mode_suffices(access, status.st_uid, status.st_gid):
            raise PermissionError(
                errno.EPERM, "Its owner, group or ACL cannot be kept here, so remove it or use another name"
            ) from None
        with contextlib.suppress(OSError):  # Some file systems have no permissions.
            os.fchmod(descriptor, rights[_OWNER] << 6 | access.rights[_GROUP] << 3 | rights[_OTHERS])


def _rights_under(access: Access, owner: int, group: int) -> Rights:
    """The ACL that gives everyone the same rights under another owner and group."""
    if (owner, group) == (access.owner, access.group):
        return access.rights
    # The mask may have to widen for the new entries, so the old one is applied first.
    mask = access.rights.get(_MASK, 7)
    rights = {key: bits & mask for key, bits in access.rights.items() if key not in (_OWNER, _MASK, _OTHERS)}
    if owner != access.owner:
        rights[_NAMED_USER, access.owner] = access.rights[_OWNER]
    if group != access.group:
        rights[_NAMED_GROUP, access.group] = rights.get((_NAMED_GROUP, access.group), 0) | rights.pop(_GROUP)
        # The new group's members may also be in a group that has fewer rights than others have.
        of_groups = (bits for (tag, _), bits in rights.items() if tag == _NAMED_GROUP)
        least = functools.reduce(operator.and_, of_groups, access.rights[_OTHERS])
        rights[_GROUP] = rights.get((_NAMED_GROUP, group), least)
    return {
        **rights,
        _OWNER: access.rights[_OWNER] if owner == access.owner else access.own_rights,
        _MASK: functools.reduce(operator.or_, rights.values()),
        _OTHERS: access.rights[_OTHERS],
    }


def _mode_suffices(access: Access, owner: int, group: int) -> bool:
    """Whether everyone keeps their rights under another owner and group, even without an ACL."""
    rights = access.rights
    if _MASK in rights or (group != access.group and rights[_GROUP] != rights[_OTHERS]):
        return False
    if access.owner in (owner, 0):
        return True
    try:
        user = pwd.getpwuid(access.owner)
        left = rights[_GROUP if group in os.getgrouplist(user.pw_name, user.pw_gid) else _OTHERS]
    except KeyError:
        left = rights[_GROUP] & rights[_OTHERS]
    # The file behind a link remains, and its owner can still write to it.
    return not rights[_OWNER] & ~left & (os.R_OK if access.is_link else os.R_OK | os.W_OK)
