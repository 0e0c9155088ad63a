"""CURVE keys that are carried in memory, and shown to libfeedline as the folder that it expects."""

import contextlib
import fcntl
import os
import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path

from feedline._library import PROGRAM, Error, memory_file

_PREFIX = "feedline-keys-"
_KEYGEN_SECONDS = 30


class Keys:
    """Some of the files of `feedline keygen`, by name. Printing it shows none of them."""

    def __init__(self, folder: str, *names: str) -> None:
        self.files: Mapping[str, bytes] = {name: Path(folder, name).read_bytes() for name in names}


def generate_keys() -> tuple[Keys, Keys]:
    """The keys of a daemon and its supervisor, and those of its clients."""
    in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(dir=in_memory) as folder:
        done = subprocess.run(
            [PROGRAM, "keygen", folder], capture_output=True, text=True, timeout=_KEYGEN_SECONDS
        )
        if done.returncode != 0:
            raise Error(f"cannot make keys: {done.stderr.strip()}", "io")
        client = ("server.pub", "client.key")
        return Keys(folder, "server.key", "allowed", *client), Keys(folder, *client)


def _key_file(content: bytes) -> int:
    descriptor = memory_file("feedline-key")
    os.fchmod(descriptor, 0o600)
    with open(descriptor, "wb", closefd=False) as file:
        file.write(content)
    return descriptor


class KeyFolder:
    """A private folder of links into this process's memory.

    Ray ends its workers without notice, and then only dangling links are left. The folder is
    locked while it is in use, which tells the next KeyFolder, and systemd-tmpfiles, to spare it.
    """

    def __init__(self, keys: Keys) -> None:
        _remove_abandoned()
        self.path = tempfile.mkdtemp(prefix=_PREFIX)
        descriptors = [os.open(self.path, os.O_RDONLY)]
        self.close = weakref.finalize(self, _release, self.path, descriptors, os.getpid())
        fcntl.flock(descriptors[0], fcntl.LOCK_SH)
        for name, content in keys.files.items():
            descriptors.append(_key_file(content))
            Path(self.path, name).symlink_to(f"/proc/{os.getpid()}/fd/{descriptors[-1]}")


def _release(path: str, descriptors: list[int], owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child
        shutil.rmtree(path, ignore_errors=True)
    for descriptor in descriptors:
        os.close(descriptor)


def _remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            stack.callback(os.close, descriptor)
            # An empty one may be about to be locked.
            if os.fstat(descriptor).st_uid == os.geteuid() and os.listdir(descriptor):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)
