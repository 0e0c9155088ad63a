"""Seeds by position every generator that a function is likely to draw from.

A forked worker starts with a copy of each of its parent's generators. Left alone, all workers would
make the same draws, and make them again in every epoch. Albumentations keeps generators inside each
Compose, so those that the function can reach are looked for, beside the global ones.
"""

import contextlib
import functools
import importlib
import itertools
import random
import sys
import sysconfig
import types
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

# The search is breadth first, and ends here even if the function refers to a huge structure.
_MAX_OBJECTS = 20_000
_MAX_ITEMS = 256

_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_ATOMS = (str, bytes, int, float, type(None), np.ndarray, np.generic)
_PCG_INCREMENT = np.random.PCG64(0).state["state"]["inc"]
_SEEDED_MODULES = {"torch": "torch", "torchvision": "torch", "cv2": "cv2"}


def _names_in(code: types.CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return [*code.co_names, *itertools.chain.from_iterable(map(_names_in, inner))]


def _attributes(value: object) -> dict[str, Any]:
    """Without calling a __getattr__, which may import or compute anything."""
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        return {}


def _used_by(function: types.FunctionType) -> Iterator[Any]:
    names = _names_in(function.__code__)
    for name in names:
        # If the function imports it itself, its first row would come before the seeding.
        module = _SEEDED_MODULES.get(name.partition(".")[0])
        if module and module not in sys.modules:
            with contextlib.suppress(ImportError):
                importlib.import_module(module)
    values = [function.__globals__.get(name) for name in names]
    for cell in function.__closure__ or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:  # the variable has no value yet
            continue
    for value in values:
        if issubclass(type(value), types.ModuleType):
            yield from map(_attributes(value).get, names)
    yield from (*values, function.__defaults__, function.__kwdefaults__)


def _parts(value: Any, is_near: bool) -> Iterable[Any]:
    """The code of installed libraries leads everywhere, so it counts only if it `is_near`."""
    kind = type(value)
    if kind is types.FunctionType:
        is_installed = value.__code__.co_filename.startswith(_LIBRARY_FOLDERS)
        return _used_by(value) if is_near or not is_installed else ()
    if kind in (types.MethodType, staticmethod, classmethod):
        return value.__func__, getattr(value, "__self__", None)
    if kind is types.BuiltinMethodType:
        return (value.__self__,)
    if issubclass(kind, functools.partial):
        return value.func, value.args, value.keywords
    if issubclass(kind, types.ModuleType):
        return ()
    if issubclass(kind, type):
        return (*vars(value).values(), *value.__bases__)
    for container, items in ((dict, dict.values), (list, list.__iter__), (tuple, tuple.__iter__)):
        if issubclass(kind, container):
            return list(itertools.islice(items(value), _MAX_ITEMS))
    slots = (each for each in vars(kind).values() if isinstance(each, types.MemberDescriptorType))
    return (
        *_attributes(value).values(),
        *(getattr(value, slot.__name__, None) for slot in slots if hasattr(kind, "__slots__")),
        kind,
    )


def _is_generator(value: object) -> bool:
    torch = sys.modules.get("torch")
    if torch and issubclass(type(value), torch.Generator):
        return bool(value.device.type == "cpu")  # type: ignore[attr-defined]
    return issubclass(type(value), np.random.Generator | np.random.RandomState | random.Random)


def find_generators(function: object) -> list[Any]:
    """Those among the function's variables and attributes, in an order that the code fixes."""
    found, seen, queue = [], {id(function): function}, deque([(function, 0)])
    while queue and len(seen) < _MAX_OBJECTS:
        value, depth = queue.popleft()
        if _is_generator(value):
            found.append(value)
            continue
        # At depth 2 lies the __call__ of a callable object's class.
        for part in _parts(value, depth <= 2):
            if not issubclass(type(part), _ATOMS) and id(part) not in seen:
                seen[id(part)] = part  # kept, so that no other object gets its id
                queue.append((part, depth + 1))
    return found


def _seed_bits(bits: Any, number: int) -> None:
    """A Compose has a PCG64 for each step, and setting its state is far faster than seeding one."""
    if type(bits) is np.random.PCG64:
        state: Any = {"state": number, "inc": _PCG_INCREMENT}
        bits.state = {"bit_generator": "PCG64", "state": state, "has_uint32": 0, "uinteger": 0}
    else:
        bits.state = type(bits)(number).state


def seed_all(own: list[Any], seed: int, epoch: int, position: int) -> np.random.Generator:
    """Seed the global generators and the function's own, and return one more, for its `rng`."""
    # As text, since a list of numbers would not tell a large seed from a small one and an epoch.
    key = np.frombuffer(f"{seed}-{epoch}-{position}".encode(), np.uint8).astype(np.uint32)
    words = np.random.SeedSequence(key).generate_state(4 * (5 + len(own))).reshape(-1, 4)
    seeds = (int.from_bytes(each.tobytes(), "little") for each in words)
    rng = np.random.Generator(np.random.PCG64(next(seeds)))
    for_python, for_numpy, for_torch, for_opencv = itertools.islice(seeds, 4)
    for generator, number in zip(own, seeds, strict=True):
        if isinstance(generator, np.random.Generator):
            _seed_bits(generator.bit_generator, number)
        elif isinstance(generator, np.random.RandomState):
            generator.seed(divmod(number % 2**64, 2**32))
        elif isinstance(generator, random.Random):
            generator.seed(number)
        else:
            generator.manual_seed(number % 2**64)
    # These come last, since the search may have found them too.
    random.seed(for_python)
    np.random.seed(divmod(for_numpy % 2**64, 2**32))
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(for_torch % 2**64)  # torch.manual_seed asks for GPUs
    if cv2 := sys.modules.get("cv2"):
        cv2.setRNGSeed(for_opencv % 2**31)
    return rng
