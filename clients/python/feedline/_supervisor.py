"""What feedline.ray runs on a node: the choice of an endpoint, and the keeper of its daemon."""

import contextlib
import logging
import os
import random
import socket
import subprocess
import threading
from collections.abc import Sequence
from concurrent.futures import Future

import msgpack  # type: ignore[import-untyped]

from feedline._keys import KeyFolder, Keys, memory_file
from feedline._library import PROGRAM, Error

# Above the ports of Ray's workers and below those of Linux's outgoing connections, so that neither
# takes a daemon's port while it restarts.
_PORTS = range(20000, 32768)
_PORTS_TO_TRY = 100
_RETRY_SECONDS = 1
_CHECK_SECONDS = 30

# `serve --parent` reports on descriptor 3, which subprocess cannot assign.
_REPORT_ON_STDOUT = ("/bin/sh", "-c", 'exec "$@" 3>&1 >/dev/null', "sh")

_log = logging.getLogger("feedline.ray")


def check_arguments(arguments: Sequence[str]) -> None:
    """A daemon that cannot read its command line sends no report, so this asks beforehand."""
    command = [str(PROGRAM), "serve", *arguments, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=_CHECK_SECONDS)
    if done.returncode != 0:
        raise Error(done.stderr.strip().removeprefix("feedline: "))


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


class Supervisor:
    """Keeps `feedline serve ARGUMENTS` running, for no longer than this process lives.

    It restarts a dead daemon itself: were Ray to restart the actor instead, waiting tasks could
    take its cores in between.
    """

    def __init__(self, arguments: Sequence[str], recipe_text: bytes, keys: Keys | None) -> None:
        self._keys = KeyFolder(keys) if keys else None
        security = ["--keys", self._keys.path] if self._keys else ["--insecure"]
        self._command = [str(PROGRAM), "serve", "--parent", str(os.getpid()), *security, *arguments]
        self._recipe = memory_file(recipe_text)
        self._first_start: Future[None] = Future()
        self._stopping = threading.Event()
        self._lock = threading.Lock()  # so that no daemon starts after stop()
        self._daemon: subprocess.Popen[bytes] | None = None
        threading.Thread(target=self._keep_running, daemon=True).start()

    def wait_until_serving(self) -> None:
        """Raises what kept the first daemon from starting."""
        self._first_start.result()

    def stop(self) -> None:
        with self._lock:
            self._stopping.set()
        if self._daemon:
            self._daemon.kill()  # it holds nothing that needs an orderly end
            self._daemon.wait()
        if self._keys:
            self._keys.close()

    def _keep_running(self) -> None:
        logged = None
        while not self._stopping.is_set():
            try:
                status = self._start().wait()
                trouble, logged = _describe_end(status), None
            except Error as error:
                trouble = str(error)
                if not self._first_start.done():
                    self._first_start.set_exception(error)
            if not self._stopping.wait(_RETRY_SECONDS) and trouble != logged:
                _log.warning("restarting the Feedline daemon: %s", trouble)
                logged = trouble

    def _start(self) -> "subprocess.Popen[bytes]":
        """Returns once the daemon serves."""
        daemon = self._spawn()
        assert daemon.stdout
        with daemon.stdout:
            report = daemon.stdout.read()
        if not report:
            raise Error(_describe_end(daemon.wait()), "io")
        message = msgpack.unpackb(report, unicode_errors="replace")
        if message["type"] == "error":
            daemon.wait()
            raise Error(message["message"], message["status"])
        if not self._first_start.done():
            self._first_start.set_result(None)
        return daemon

    def _spawn(self) -> "subprocess.Popen[bytes]":
        with self._lock:
            if self._stopping.is_set():
                raise Error("the daemon was stopped", "io")
            try:
                self._daemon = subprocess.Popen(
                    [*_REPORT_ON_STDOUT, *self._command], stdin=self._recipe, stdout=subprocess.PIPE
                )
            except (OSError, ValueError) as error:
                raise Error(f"cannot start {PROGRAM}: {error}", "io") from None
            return self._daemon


def _describe_end(status: int) -> str:
    if status < 0:
        return f"the daemon died of signal {-status}"
    return f"the daemon exited with status {status}"
