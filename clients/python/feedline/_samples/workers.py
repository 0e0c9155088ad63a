"""Forked workers. Each has a thread in the trainer's process that feeds it and collects from it.

That thread also forks the worker, and the kernel kills the worker when the thread ends, however the
trainer ends. The trainer's own thread touches only SimpleQueues, which Ctrl-C cannot leave locked.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import select
import signal
import socket
import sys
import threading
import traceback
import warnings
from collections import deque
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, NoReturn, Protocol

import numpy as np

from feedline._library import Error, Finalized
from feedline._samples.memory import Bytes, Lease, Mailbox, SharedMemory

POLL_SECONDS = 0.1

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl

# A worker has its next chunk before it ends the last, so it never waits for the trainer's GIL.
_CHUNKS_IN_FLIGHT = 2

# Runs in a worker: answers the request in the mailbox, and may write to the batches' memory.
Serve = Callable[[Mailbox, list[SharedMemory]], None]


class Chunk(Protocol):
    """Some rows of a batch. The feeding threads call its methods."""

    def send(self, mailbox: Mailbox) -> None: ...
    def receive(self, mailbox: Mailbox) -> None: ...
    def fail(self, error: BaseException) -> None: ...
    def describe(self) -> str: ...


class Workers:
    """They start with the first chunk, and end when this is stopped or dropped."""

    def __init__(self, count: int, buffers: int) -> None:
        self.count = count
        self.stopping: SimpleQueue[None] = SimpleQueue()  # a flag: set once it is not empty
        self._stopper = Finalized(self.stopping.put, None)
        self._chunks: SimpleQueue[Chunk | None] = SimpleQueue()
        self._buffers = [SharedMemory() for _ in range(buffers)]
        self._free = deque(range(buffers))
        self.feeders: list[Feeder] = []

    def start(self, serve: Serve) -> None:
        """One at a time, and this thread waits meanwhile, so that a fork finds no lock held."""
        _flush_output()
        while len(self.feeders) < self.count:
            feeder = Feeder(serve, self._buffers, self._chunks, self.stopping, self.count)
            self.feeders.append(feeder)
            feeder.start()
            if error := feeder.started.get():
                advice = "lower sample_workers"
                raise Error(f"cannot start a worker for sample_transform: {error}; {advice}", "io")

    def lease(self, size: int) -> tuple[int, Bytes] | None:
        """The number and the memory of a buffer for a batch, unless the trainer holds them all."""
        if not self._free:
            return None
        number = self._free.pop()  # the last one used, so that few are ever touched
        lease = Lease(self._buffers[number].at_least(size), self._free.append, number)
        return number, np.asarray(lease)

    def submit(self, chunk: Chunk) -> None:
        self._chunks.put(chunk)

    def stop(self) -> None:
        self.stopping.put(None)
        for _ in self.feeders:
            self._chunks.put(None)


class Feeder(threading.Thread):
    def __init__(
        self,
        serve: Serve,
        buffers: list[SharedMemory],
        chunks: SimpleQueue[Chunk | None],
        stopping: SimpleQueue[None],
        worker_count: int,
    ) -> None:
        super().__init__(name="feedline-sample-transform", daemon=True)
        self._serve, self._buffers, self._chunks = serve, buffers, chunks
        self.stopping = stopping
        self.started: SimpleQueue[BaseException | None] = SimpleQueue()
        self._pending: deque[tuple[Chunk, Mailbox]] = deque()
        self._worker_count = worker_count
        self._pid = 0

    def run(self) -> None:
        try:
            mailboxes = deque(Mailbox() for _ in range(_CHUNKS_IN_FLIGHT))
            doorbell = self._fork(mailboxes)
        except BaseException as error:
            self.started.put(error)
            return
        self.started.put(None)
        try:
            while self.stopping.empty():
                self._send_chunks(mailboxes, doorbell)
                if self._pending:
                    self._await_answer(doorbell)
        except BaseException as error:
            for chunk, _ in self._pending:
                chunk.fail(error)
        finally:
            if self._pid:
                with contextlib.suppress(OSError):  # a program may reap all of its children itself
                    os.kill(self._pid, signal.SIGKILL)
                    os.waitpid(self._pid, 0)
            doorbell.close()
            self._pending.clear()
            del self._serve, self._buffers, self._chunks

    def _fork(self, mailboxes: deque[Mailbox]) -> socket.socket:
        parent = os.getpid()
        ours, theirs = socket.socketpair()
        theirs.setblocking(True)  # whatever the program's default timeout is
        # The trainer's handlers must not run in a worker, and a terminal signals the whole group.
        handled = [each for each in signal.valid_signals() if callable(signal.getsignal(each))]
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, handled)
        with theirs:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Python and JAX warn of any fork beside threads
                self._pid = os.fork()
            if self._pid == 0:
                self._work(parent, handled, mask, mailboxes, theirs)
        return ours

    def _work(
        self,
        parent: int,
        handled: Any,
        mask: Any,
        mailboxes: deque[Mailbox],
        doorbell: socket.socket,
    ) -> NoReturn:
        try:
            _prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
            gc.freeze()  # the trainer's garbage is not ours to finalize
            signal.set_wakeup_fd(-1)
            for number in handled:
                signal.signal(
                    number, signal.SIG_DFL if number == signal.SIGCHLD else signal.SIG_IGN
                )
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            _use_one_thread()
            while os.getppid() == parent and doorbell.recv(1):
                self._serve(mailboxes[0], self._buffers)
                mailboxes.rotate()
                _flush_output()
                doorbell.send(b"!")
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _send_chunks(self, mailboxes: deque[Mailbox], doorbell: socket.socket) -> None:
        while len(self._pending) < _CHUNKS_IN_FLIGHT:
            if self._pending and self._chunks.qsize() < self._worker_count:
                return  # another worker may be idle
            try:
                chunk = self._chunks.get(not self._pending, POLL_SECONDS)
            except Empty:
                return
            if chunk is None:
                return
            self._pending.append((chunk, mailboxes[0]))
            chunk.send(mailboxes[0])
            mailboxes.rotate()
            with contextlib.suppress(ConnectionError):  # the wait for the answer says why
                doorbell.send(b"!", socket.MSG_NOSIGNAL)

    def _await_answer(self, doorbell: socket.socket) -> None:
        chunk, mailbox = self._pending[0]
        poll = select.poll()
        poll.register(doorbell, select.POLLIN)
        has_hung_up = False
        if poll.poll(1000 * POLL_SECONDS):
            with contextlib.suppress(ConnectionError):
                if doorbell.recv(1):
                    chunk.receive(mailbox)
                    self._pending.popleft()
                    return
            has_hung_up = True
        # A process that the function has forked may keep the socket open after the worker's death.
        if cause := self._cause_of_death(has_hung_up):
            raise Error(f"a worker of sample_transform {cause} on {chunk.describe()}", "io")

    def _cause_of_death(self, has_hung_up: bool) -> str | None:
        try:
            if has_hung_up:
                os.kill(self._pid, signal.SIGKILL)  # which leaves the status of one that is dying
            pid, status = os.waitpid(self._pid, 0 if has_hung_up else os.WNOHANG)
        except (ChildProcessError, ProcessLookupError):
            self._pid = 0
            return "ended"
        if not pid:
            return None
        self._pid = 0
        if (code := os.waitstatus_to_exitcode(status)) >= 0:
            return f"exited with status {code}"
        remark = ", perhaps for lack of memory," if -code == signal.SIGKILL else ""
        return f"died of signal {-code} ({signal.strsignal(-code)}){remark}"


def _use_one_thread() -> None:
    """The workers fill the cores, and a fork has none of the threads of these libraries' pools."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    if cv2 := sys.modules.get("cv2"):
        cv2.setNumThreads(0)


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()
