"""A feedline_loader that is safe across threads, forks and Ctrl-C."""

from __future__ import annotations

import logging
import os
import sys
import threading
import warnings
import weakref
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_void_p
from typing import Any, TypeVar

from feedline import _library as c

_T = TypeVar("_T")

_log = logging.getLogger("feedline")
_logged_notices: set[bytes] = set()

# Not a WeakSet, whose callback is Python code; see Finalized.
_connections: set[weakref.ref[Connection]] = set()


def log_notice(notice: str) -> None:
    """As a warning, since Python shows nothing less unless logging has been configured."""
    _log.warning("feedline: %s", notice)


def _framework_rank() -> tuple[int, int] | None:
    """The rank and world size, if the program has a process group of PyTorch's or JAX's."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    if _jax_has_started() and (jax := sys.modules["jax"]).process_count() > 1:
        return jax.process_index(), jax.process_count()
    return None


def _jax_has_started() -> bool:
    """Asking JAX for its processes any sooner would make jax.distributed.initialize() fail."""
    # On a TPU pod the backend finds the other processes without jax.distributed.
    checks = (
        ("jax.distributed", "is_initialized"),
        ("jax._src.xla_bridge", "backends_are_initialized"),
    )
    return True in [getattr(sys.modules.get(module), name, bool)() for module, name in checks]


class Connection(c.Owner):
    """Owns a feedline_loader, and lets one thread at a time use it."""

    def __init__(self) -> None:
        super().__init__(c.loader_close)
        self.lock = threading.RLock()
        self._closing = False
        self._has_rank = False
        _connections.add(weakref.ref(self, _connections.discard))

    def open(self, options: c.LoaderOptions) -> None:
        """Returns once a daemon has answered. Its warnings point at whoever made the Loader."""
        try:
            c.call(c.loader_open, byref(options), byref(self.handle))
            info = self.info()
            for warning in info.warnings[: info.warning_count]:  # raises under -W error
                warnings.warn(warning.decode(), c.DatasetWarning, stacklevel=3)
        except BaseException:
            self.close()  # at once, since a traceback may keep this object for long
            raise

    def call_once(self, function: Any, *arguments: Any) -> int:
        with self.lock:
            # The garbage collector may have closed it before another member of its cycle.
            if self._closing or not self.handle:
                raise c.Error("the loader is closed")
            return c.call(function, *arguments)

    def call(self, function: Any, *arguments: Any) -> int:
        while (status := self.call_once(function, *arguments)) == c.AGAIN:
            pass
        return status

    def call_if_open(self, function: Any, *arguments: Any) -> None:
        """Call a function that returns no status, unless the loader is closed."""
        with self.lock:
            if self.handle:
                function(*arguments)

    def call_as_rank(self, function: Any, *arguments: Any) -> int:
        self._suggest_rank()
        status = self.call(function, *arguments)
        if not self._has_rank:
            self._log_notices()
        return status

    def timed(self, wait: int, function: Callable[..., _T], *arguments: Any) -> _T:
        """Call the function, and count its time as a wait of that kind in the daemon's verdict."""
        try:
            self.call_if_open(c.loader_report_wait, self.handle, wait)
            return function(*arguments)
        finally:
            self.call_if_open(c.loader_report_wait, self.handle, c.WAIT_NONE)

    def info(self) -> c.LoaderInfo:
        """Its text lasts until the loader closes, so read that while holding the lock."""
        info = POINTER(c.LoaderInfo)()
        with self.lock:
            self.call(c.loader_describe, self.handle, byref(info))
            return c.LoaderInfo.from_buffer_copy(info.contents)

    def schema(self) -> dict[str, str]:
        """The type of each field that the recipe offers, by its name."""
        with self.lock:
            info = self.info()
            pairs = zip(
                info.field_names[: info.field_count],
                info.field_types[: info.field_count],
                strict=True,
            )
            return {name.decode(): kind.decode() for name, kind in pairs}

    def next_address(self, current_pass: c_void_p | None) -> str:
        address = c_char_p()
        self._suggest_rank()
        with self.lock:
            self.call(c.loader_next_address, self.handle, current_pass, byref(address))
            return (address.value or b"").decode()

    def use_gpu(self, gpu: int | None) -> None:
        self.call_if_open(c.loader_use_gpu, self.handle, -1 if gpu is None else gpu)

    def log_gpu_notice(self) -> None:
        with self.lock:
            notice = c.loader_gpu_notice(self.handle) if self.handle else None
        if notice:
            log_notice(notice.decode())

    def close(self) -> None:
        self._closing = True  # ends another thread's wait, which holds the lock
        with self.lock:
            c.loader_close(self.handle)

    def _suggest_rank(self) -> None:
        if rank := _framework_rank():
            self.call_if_open(c.loader_suggest_rank, self.handle, *rank)

    def _log_notices(self) -> None:
        with self.lock:
            info = self.info()
            notices = info.rank_notice, info.shuffle_notice
        self._has_rank = True
        for notice in notices:
            if notice and notice not in _logged_notices:
                _logged_notices.add(notice)
                log_notice(notice.decode())


def _living_connections() -> list[Connection]:
    return [connection for ref in _connections.copy() if (connection := ref())]


def _renew_locks() -> None:
    """After a fork, a lock may belong to a thread that the child does not have."""
    for connection in _living_connections():
        connection.lock = threading.RLock()


def _close_all() -> None:
    for connection in _living_connections():
        connection.close()


os.register_at_fork(after_in_child=_renew_locks)
# A finalizer runs after the exit handlers that the program registers later, which may use a loader.
weakref.finalize(Connection, _close_all)
