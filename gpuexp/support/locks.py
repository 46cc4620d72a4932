"""File locks that are released when their process ends, and that name their holder."""

import errno
import fcntl
import json
import os
import platform
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from pathlib import Path
from typing import TypedDict, cast

import psutil

_MAX_HOLDER_BYTES = 8192


class Holder(TypedDict, total=False):
    """Who holds a lock. Another process wrote it, so any key may be missing."""

    pid: int
    user: str
    host: str
    purpose: str
    # Processes of one team, such as torchrun's ranks, share a lock that any of them holds.
    team: str | None
    since: str


class LockFile(AbstractContextManager["LockFile"]):
    """The filelock package would not do: it has no shared lock, and names no holder."""

    def __init__(self, path: Path, for_all_users: bool = False) -> None:
        flags = os.O_RDWR | os.O_NOFOLLOW
        try:
            self._descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL, 0o666)
        except FileExistsError:  # in /tmp, Linux refuses O_CREAT on another user's file
            self._descriptor = os.open(path, flags)
        else:
            if for_all_users:
                os.fchmod(self._descriptor, 0o666)
        self._is_signed = False

    def __exit__(self, *_: object) -> None:
        self.release()
        os.close(self._descriptor)

    def try_lock(self, shared: bool = False) -> bool:
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        try:
            fcntl.flock(self._descriptor, mode | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                return False
            raise
        return True

    def sign(self, **facts: str | None) -> None:
        """Writes into the file that this process holds it. `facts` are further keys of Holder."""
        user = psutil.Process().username()  # its number, if a container gives it no name
        holder = {"pid": os.getpid(), "user": user, "host": platform.node(), **facts}
        holder["since"] = f"{datetime.now():%Y-%m-%d %H:%M:%S}"
        self._is_signed = True
        with suppress(OSError):  # on a full disk the lock still holds
            os.ftruncate(self._descriptor, 0)
            os.pwrite(self._descriptor, json.dumps(holder).encode(), 0)

    def release(self) -> None:
        if self._is_signed:
            with suppress(OSError):
                os.ftruncate(self._descriptor, 0)
        self._is_signed = False
        with suppress(OSError):
            # Closing the file is not enough: a forked child may keep it open, and so locked.
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def holder(self) -> Holder:
        """Who holds the lock. Empty until the holder has signed."""
        try:
            holder = json.loads(os.pread(self._descriptor, _MAX_HOLDER_BYTES, 0))
        except (OSError, ValueError):
            return {}
        return cast(Holder, holder) if isinstance(holder, dict) else {}


def describe_holder(holder: Holder) -> str:
    if not holder:
        return "another gpuexp process"
    user, host, pid, since = (holder.get(name) for name in ("user", "host", "pid", "since"))
    text = f"{holder.get('purpose')} (pid {pid}, {user}@{host}, since {since})"
    return "".join(filter(str.isprintable, text))  # another user wrote it, so strip escapes
