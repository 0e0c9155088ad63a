"""An HTTP proxy on loopback that adds delay and faults, and records what passes.

As a program it serves benchmarks from a process of its own: see `main`.
"""

import asyncio
import json
import random
import socket
import struct
import sys
import threading
from dataclasses import dataclass, field

# What a rule may answer, beside None for no fault and a `Reply`.
RESET, STALL, SHORT_BODY = "reset", "stall", "short body"


@dataclass
class Request:
    target: str
    headers: dict
    time: float
    status: int = 0  # of the server's answer
    body_bytes: int = 0


@dataclass
class Reply:
    """Sent in place of the server's answer."""

    status: int
    headers: dict = field(default_factory=dict)
    body: bytes = b""


def parse_head(head):
    first, *lines = head.decode("latin-1").split("\r\n")[:-2]
    return first, {name.lower(): value for name, _, value in (s.partition(": ") for s in lines)}


def write_head(first, headers):
    lines = [first, *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    return "\r\n".join(lines).encode("latin-1")


async def read_body(reader, headers):
    if "content-length" in headers:
        return await reader.readexactly(int(headers["content-length"]))
    body = b""
    while size := int(await reader.readline(), 16):
        body += (await reader.readexactly(size + 2))[:-2]
    await reader.readline()
    del headers["transfer-encoding"]
    headers["content-length"] = len(body)
    return body


def failing(share, seed=0):
    """A rule that gives that share of the requests one of the faults that must be retried."""
    rng = random.Random(seed)
    faults = [RESET, STALL, SHORT_BODY, Reply(429), Reply(500), Reply(503)]
    return lambda request: rng.choice(faults) if rng.random() < share else None


class Proxy:
    """Its attributes may be changed while it runs."""

    def __init__(self, upstream_port):
        self.upstream_port = upstream_port
        self.delay = 0.0
        self.bytes_per_second = None  # over all connections
        self.rule = lambda request: None
        self.dropped_headers = ()  # of requests and of answers
        self.is_down = False  # it then resets every connection
        self.requests = []
        self.connections = self.in_flight = self.most_in_flight = 0
        self._link_free_at = 0.0
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(
            asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=2048)
        )
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    @property
    def body_bytes(self):
        return sum(request.body_bytes for request in self.requests if request.status < 300)

    def close(self):
        async def end():
            self._server.close()
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(end(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _serve(self, reader, writer):
        self.connections += 1
        upstream = None
        try:
            upstream = await asyncio.open_connection("127.0.0.1", self.upstream_port, limit=1 << 22)
            while await self._serve_request(reader, writer, upstream):
                pass
        except (OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            pass
        finally:
            writer.close()
            if upstream:
                upstream[1].close()

    async def _serve_request(self, reader, writer, upstream):
        """False if the connection is to be closed."""
        first, headers = parse_head(await reader.readuntil(b"\r\n\r\n"))
        request = Request(first.split()[1], headers, self._loop.time())
        self.requests.append(request)
        fault = RESET if self.is_down else self.rule(request)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(self.delay)
            if fault == STALL:
                await reader.read()
            elif fault == RESET:
                at_once = struct.pack("ii", 1, 0)
                writer.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, at_once
                )
            elif isinstance(fault, Reply):
                headers = {**fault.headers, "content-length": len(fault.body)}
                writer.write(write_head(f"HTTP/1.1 {fault.status} Made Up", headers) + fault.body)
                return True
            else:
                return await self._forward(first, request, writer, upstream, fault == SHORT_BODY)
            return False
        finally:
            self.in_flight -= 1

    def _kept(self, headers):
        return {name: value for name, value in headers.items() if name not in self.dropped_headers}

    async def _forward(self, first, request, writer, upstream, is_cut):
        upstream[1].write(write_head(first, self._kept(request.headers)))
        status, headers = parse_head(await upstream[0].readuntil(b"\r\n\r\n"))
        body = b"" if first.startswith("HEAD") else await read_body(upstream[0], headers)
        body = body[: len(body) // 2] if is_cut else body
        request.status, request.body_bytes = int(status.split()[1]), len(body)
        writer.write(write_head(status, self._kept(headers)))
        if self.bytes_per_second:
            start = max(self._link_free_at, self._loop.time())
            self._link_free_at = start + len(body) / self.bytes_per_second
            await asyncio.sleep(self._link_free_at - self._loop.time())
        writer.write(body)
        await writer.drain()
        ends = is_cut or headers.get("connection") == "close"
        return not ends and "content-length" not in self.dropped_headers


def main():
    """Prints its URL. Each line of input is JSON that sets `delay`, `is_down` or the `failing`
    share, and is answered by the requests and the bytes since the line before."""
    proxy = Proxy(int(sys.argv[1]))
    print(proxy.url, flush=True)
    for line in sys.stdin:
        settings = json.loads(line)
        if "failing" in settings:
            proxy.rule = failing(settings.pop("failing"))
        vars(proxy).update(settings)
        print(json.dumps({"requests": len(proxy.requests), "bytes": proxy.body_bytes}), flush=True)
        proxy.requests = []
    proxy.close()


if __name__ == "__main__":
    main()
