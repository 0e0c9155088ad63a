"""Feedline's daemons on the CPU nodes of a Ray cluster. docs/guide/serving.md is the manual."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from feedline._arguments import PathLike, as_json, assignments, number
from feedline._convert import as_recipe
from feedline._keys import KeyFolder, Keys, generate_keys
from feedline._library import Error
from feedline._loader import Loader, reopen
from feedline._memory_table import is_path
from feedline._supervisor import Supervisor, choose_endpoint

__all__ = ["Handle", "Service", "serve"]

_RECIPE_NAME = "ray"
_MAX_NODES = 256  # a loader's limit on endpoints
_MAX_PORT = 65535
_STOP_SECONDS = 5


@dataclass(frozen=True)
class Handle:
    """What a trainer needs to reach the daemons. It can be pickled, and then holds their key."""

    endpoints: tuple[str, ...]
    _keys: Keys | None = field(repr=False, compare=False)

    def loader(self, **options: Any) -> Loader:
        """A feedline.Loader with these options. `endpoint` may name a part of `endpoints`."""
        options.setdefault("endpoint", self.endpoints)
        return _KeyedLoader(self._keys, options) if self._keys else Loader(_RECIPE_NAME, **options)


class _KeyedLoader(Loader):
    """Keeps its keys until it is closed, since each reconnection reads them."""

    def __init__(self, keys: Keys, options: Mapping[str, Any]) -> None:
        self._key_folder = KeyFolder(keys)
        super().__init__(_RECIPE_NAME, keys=self._key_folder.path, **options)
        self._keyed_arguments = {"keys": keys, "options": options}

    def __reduce__(self) -> tuple[Any, ...]:
        return reopen, (_KeyedLoader, self._keyed_arguments, self.state_dict())

    def close(self) -> None:
        super().close()
        self._key_folder.close()


class Service:
    """The daemons that serve() started. They run until this is closed or dropped, or the job ends.

    `handle` is for the trainers, and `actors` has the Ray actor of each of its endpoints.
    """

    def __init__(self, handle: Handle) -> None:
        self.handle = handle
        self.actors: list[Any] = []

    def __enter__(self) -> Service:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise TypeError("a Service stays with its driver; give trainers its `handle`")

    def close(self) -> None:
        """Stop the daemons and free their cores."""
        actors, self.actors = self.actors, []
        if not actors or not ray.is_initialized():
            return
        try:
            stops = [actor.stop.remote() for actor in actors]
            ray.wait(stops, num_returns=len(stops), timeout=_STOP_SECONDS)
        finally:
            for actor in actors:
                ray.kill(actor)


def serve(
    recipe: PathLike | Mapping[str, Any],
    *,
    data: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    node_ids: Sequence[str] | None = None,
    resource: str | None = None,
    num_cpus: int | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    port: int | None = None,
    insecure: bool = False,
    timeout: float = 300.0,
) -> Service:
    """Start a daemon on each chosen node, and return once they all serve the same dataset.

    The nodes are those in `node_ids`, or those that have the custom `resource`, or else all that
    have CPUs and no accelerator. Each daemon reserves `num_cpus`, by default all of its node's.
    A recipe file is read here; `data` and the paths in a recipe are opened on the nodes.
    """
    _check_numbers(num_cpus, threads, port, timeout)
    arguments, recipe_text = _daemon_arguments(as_recipe(recipe), data, overrides, memory)
    nodes = _choose_nodes(node_ids, resource, num_cpus)
    daemon_keys, client_keys = (None, None) if insecure else generate_keys()
    wait = _Wait(timeout)

    # Ray restarts an actor with the arguments that it first had, so the endpoints come first.
    choices = {node: node.run(choose_endpoint, node.address, port) for node in nodes}
    endpoints = wait.for_all(choices, "Ray has started no worker there")
    service = Service(Handle(tuple(endpoints), client_keys))
    try:
        for node, endpoint in zip(nodes, endpoints, strict=True):
            cpus = node.cpus if num_cpus is None else num_cpus
            words = [*arguments, f"--threads={threads or cpus or node.cpus or 1}"]
            service.actors.append(node.place(cpus, endpoint, words, recipe_text, daemon_keys))
        _wait_until_serving(service, nodes, wait)
    except BaseException:
        service.close()
        raise
    return service


def _check_numbers(
    num_cpus: int | None, threads: int | None, port: int | None, timeout: float
) -> None:
    number("num_cpus", num_cpus, least=0)
    number("threads", threads, least=1)
    if port is not None and not 1 <= port <= _MAX_PORT:
        raise Error(f"port must be from 1 to {_MAX_PORT}, not {port}")
    if not 0 < timeout < math.inf:
        raise Error(f"timeout must be a positive number of seconds, not {timeout}")


def _daemon_arguments(
    recipe: PathLike | Mapping[str, Any],
    data: PathLike | None,
    overrides: Mapping[str, Any] | None,
    memory: int | str | None,
) -> tuple[list[str], bytes]:
    """The arguments that all nodes share, and the text that stands in for the recipe's file."""
    if isinstance(recipe, Mapping):
        name, text = "-", os.fsencode(as_json(recipe))
    else:
        name = os.fspath(recipe)
        text = Path(name).read_bytes() if os.path.isfile(name) else b""
    if b"\0" in text:
        raise Error(f"{name} holds a NUL character; save it as UTF-8")
    arguments = [f"{_RECIPE_NAME}={name}"]
    arguments += [f"--set={assignment}" for assignment in assignments(overrides) or []]
    if data is not None:
        if not is_path(data):
            raise Error(
                "data is opened on the nodes, so it must be a path; save a table as Parquet"
            )
        arguments.append(f"--data={os.fspath(data)}")
    if memory is not None:
        arguments.append(f"--memory={memory}")
    return arguments, text


def _wait_until_serving(service: Service, nodes: Sequence[_Node], wait: _Wait) -> None:
    actors = dict(zip(nodes, service.actors, strict=True))
    placed = {node: actor.__ray_ready__.remote() for node, actor in actors.items()}
    wait.for_all(placed, "Ray has not placed its actor; if CPUs there are in use, lower num_cpus")
    serving = {node: actor.wait_until_serving.remote() for node, actor in actors.items()}
    wait.for_all(serving, "its daemon is still listing the dataset, so raise the timeout")
    # From a node, since a driver need not be able to reach the daemons.
    compared = {nodes[0]: nodes[0].run(_compare_daemons, service.handle, wait.timeout)}
    wait.for_all(compared, "the daemons do not answer it")


def _compare_daemons(handle: Handle, timeout: float) -> None:
    """A loader refuses daemons that differ."""
    handle.loader(timeout=timeout).close()


@dataclass(frozen=True)
class _Node:
    id: str
    address: str
    resources: Mapping[str, float] = field(compare=False)

    def __str__(self) -> str:
        return f"node {self.id[:8]} at {self.address}"

    @property
    def cpus(self) -> int:
        return int(self.resources.get("CPU", 0))

    @property
    def has_accelerator(self) -> bool:
        return any(name == "GPU" or name.startswith("accelerator_type:") for name in self.resources)

    def run(self, function: Any, *arguments: Any) -> Any:
        here = NodeAffinitySchedulingStrategy(self.id, soft=False)
        return ray.remote(function).options(num_cpus=0, scheduling_strategy=here).remote(*arguments)

    def place(self, cpus: int, *arguments: Any) -> Any:
        """A Supervisor on this node or, once it is lost, on one that joins with its address."""
        options = {
            "num_cpus": cpus,
            "scheduling_strategy": NodeAffinitySchedulingStrategy(self.id, soft=True),
            "resources": {f"node:{self.address}": 0.001},
            "max_restarts": -1,
            "max_concurrency": 2,  # stop() ends a wait_until_serving()
        }
        return ray.remote(Supervisor).options(**options).remote(*arguments)


def _alive_nodes() -> list[_Node]:
    if not ray.is_initialized():
        ray.init()  # as a first remote call would
    nodes = (node for node in ray.nodes() if node["Alive"])
    return [_Node(node["NodeID"], node["NodeManagerAddress"], node["Resources"]) for node in nodes]


def _choose_nodes(
    node_ids: Sequence[str] | None, resource: str | None, num_cpus: int | None
) -> list[_Node]:
    if node_ids is not None and resource is not None:
        raise Error("give node_ids or resource, not both")
    alive = sorted(_alive_nodes(), key=lambda node: node.address)
    if node_ids is not None:
        nodes, why_none = _find_nodes(alive, node_ids), "node_ids is empty"
    elif resource is not None:
        nodes = [node for node in alive if resource in node.resources]
        why_none = f"no alive node has the resource {resource!r}"
    else:
        nodes = [node for node in alive if node.cpus and not node.has_accelerator]
        why_none = "no alive node has CPUs and no accelerator; give node_ids or resource"
    if not nodes:
        raise Error(why_none)
    if len(nodes) > _MAX_NODES:
        raise Error(f"{len(nodes)} nodes are more than the {_MAX_NODES} that a loader can use")
    for node in nodes:
        if (num_cpus or 0) > node.cpus:
            raise Error(f"num_cpus is {num_cpus}, but {node} has {node.cpus}")
    return nodes


def _find_nodes(alive: Sequence[_Node], node_ids: Sequence[str]) -> list[_Node]:
    wanted = [node_ids] if isinstance(node_ids, str) else list(dict.fromkeys(node_ids))
    by_id = {node.id: node for node in alive}
    for node_id in wanted:
        if node_id not in by_id:
            raise Error(f"no alive node has the id {node_id!r}")
    return [by_id[node_id] for node_id in wanted]


class _Wait:
    """One timeout for all the steps of a start."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._deadline = time.monotonic() + timeout

    def for_all(self, calls: Mapping[_Node, Any], if_late: str) -> list[Any]:
        """The results, in order. The first failure is raised without waiting for the others."""
        pending = {call: node for node, call in calls.items()}
        results = {}
        while pending:
            done, _ = ray.wait(list(pending), timeout=max(self._deadline - time.monotonic(), 0))
            if not done:
                late = next(iter(pending.values()))
                raise Error(f"{late}: after {self.timeout:g} s, {if_late}", "timeout")
            node = pending.pop(done[0])
            results[node] = _result(node, done[0])
        return [results[node] for node in calls]


def _result(node: _Node, call: Any) -> Any:
    try:
        return ray.get(call)
    except ray.exceptions.RayError as failure:
        cause = getattr(failure, "cause", None)
        if isinstance(cause, Error):
            raise Error(f"{node}: {cause}", cause.status) from None
        raise Error(f"{node}: {failure}", "io") from failure
