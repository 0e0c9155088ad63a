"""A feedline_loader that is safe across threads, forks and Ctrl-C."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from ctypes import byref, c_void_p
from typing import Any, ClassVar

from feedline import _library as c


def _torch_rank() -> tuple[int, int] | None:
    """The rank and world size, if the program has a torch process group."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


class Connection:
    """Owns a feedline_loader, and lets one thread at a time use it."""

    all: ClassVar[weakref.WeakSet[Connection]] = weakref.WeakSet()

    def __init__(self, options: c.LoaderOptions) -> None:
        self.handle = c_void_p()
        self.lock = threading.RLock()
        self._closing = False
        c.call(c.loader_open, byref(options), byref(self.handle))
        self.all.add(self)

    def call_once(self, function: Any, *arguments: Any) -> int:
        with self.lock:
            if self._closing:
                raise c.Error("the loader is closed")
            return c.call(function, *arguments)

    def call(self, function: Any, *arguments: Any) -> int:
        while (status := self.call_once(function, *arguments)) == c.AGAIN:
            pass
        return status

    def call_as_rank(self, function: Any, *arguments: Any) -> int:
        with self.lock:
            if self.handle and (rank := _torch_rank()):
                c.loader_suggest_rank(self.handle, *rank)
        return self.call(function, *arguments)

    def close(self) -> None:
        self._closing = True  # ends another thread's wait, which holds the lock
        with self.lock:
            c.loader_close(self.handle)

    @classmethod
    def renew_locks(cls) -> None:
        """After a fork, a lock may belong to a thread that the child does not have."""
        for connection in cls.all:
            connection.lock = threading.RLock()


os.register_at_fork(after_in_child=Connection.renew_locks)
