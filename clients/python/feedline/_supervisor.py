"""What feedline.ray runs on a node: the choice of an endpoint, and libfeedline's supervisor."""

import contextlib
import ctypes
import logging
import random
import socket
import sys
import threading
from collections.abc import Sequence

from feedline import _library as c
from feedline._arguments import text, texts
from feedline._keys import KeyFolder, Keys
from feedline._library import PROGRAM, Error

# Above the ports of Ray's workers and below those of Linux's outgoing connections, so that neither
# takes a daemon's port while it restarts.
_PORTS = range(20000, 32768)
_PORTS_TO_TRY = 100
_POLL_SECONDS = 0.1

_log = logging.getLogger("feedline.ray")


def choose_endpoint(host: str, port: int | None) -> str:
    """On this node's address, with `port` or else a free one."""
    family, _, _, _, (address, *_) = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
    prefix = f"tcp://[{address}]" if family == socket.AF_INET6 else f"tcp://{address}"
    if port:
        return f"{prefix}:{port}"
    for candidate in random.SystemRandom().sample(_PORTS, _PORTS_TO_TRY):
        with contextlib.suppress(OSError), socket.socket(family) as probe:
            probe.bind((address, candidate))
            return f"{prefix}:{candidate}"
    raise Error(f"cannot listen on {address} at a port from {_PORTS[0]} to {_PORTS[-1]}", "refused")


class Supervisor(c.Owner):
    """Keeps `feedline serve` running, for no longer than this process lives, and logs its restarts.

    If Ray restarted the actor instead, waiting tasks could take its cores in between.
    """

    def __init__(
        self, endpoint: str, arguments: Sequence[str], recipe_text: bytes, keys: Keys | None
    ) -> None:
        super().__init__(c.supervisor_stop)
        self._keys = KeyFolder(keys) if keys else None
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        options = c.SupervisorOptions(
            struct_size=ctypes.sizeof(c.SupervisorOptions),
            endpoint=text(endpoint),
            keys=text(self._keys.path if self._keys else None),
            arguments=texts(arguments),
            recipe_text=recipe_text,
            program=text(PROGRAM),
            python=text(sys.executable or None),
        )
        c.call(c.supervisor_start, ctypes.byref(options), ctypes.byref(self.handle))
        threading.Thread(target=self._log_restarts, daemon=True).start()

    def wait_until_serving(self) -> None:
        """Raises what kept the first daemon from starting."""
        while not self._check()[0]:
            self._stopping.wait(_POLL_SECONDS)

    def stop(self) -> None:
        self._stopping.set()
        with self._lock:
            c.supervisor_stop(self.handle)
        if self._keys:
            self._keys.close()

    def _check(self) -> tuple[bool, str]:
        """Whether the daemon serves, and why it last died or could not restart."""
        trouble = c.ErrorText()
        with self._lock:
            if not self.handle:
                raise Error("the daemon was stopped", "io")
            status = c.call(c.supervisor_check, self.handle, error=trouble)
        return status == c.OK, trouble.message.decode()

    def _log_restarts(self) -> None:
        logged = ""
        try:
            while not self._stopping.wait(_POLL_SECONDS):
                if (trouble := self._check()[1]) != logged:
                    _log.warning("restarting the Feedline daemon: %s", logged := trouble)
        except Error as error:
            if not self._stopping.is_set():
                _log.error("the Feedline daemon is not restarted: %s", error)
