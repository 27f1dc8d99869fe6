"""A digest of a model's code, closure, referenced globals and fitted state.

One pass of `pickle.Pickler` feeds a hash; nothing is stored or unpickled. Installed packages count
by name, and random generators by type.
"""

import contextlib
import copyreg
import dis
import functools
import importlib.util
import os
import pickle
import random
import site
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from xxhash import xxh3_64, xxh3_64_intdigest

from ..models.command import CommandModel

_PACKAGE = __name__.partition(".")[0]
_LIBRARY_DIRECTORIES = (
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
    str(Path(__file__).parents[1]),
)
_NATIVE_TYPES = frozenset([type(None), bool, int, float, str, bytes, tuple])
_OPAQUE_TYPES = (np.random.Generator, np.random.RandomState, random.Random, type(os.environ))


@dataclass(frozen=True)
class Fingerprint:
    """``digest`` is comparable between processes whose ``package_versions`` agree."""

    digest: str
    package_versions: dict[str, str]
    user_modules: frozenset[str]


def compute_fingerprint(model: Any) -> Fingerprint:
    """Fingerprint a function, an estimator or any other object."""
    hasher = xxh3_64()
    pickler = _HashingPickler(SimpleNamespace(write=hasher.update), model)
    for reduced in pickler.iter_objects(model):
        with contextlib.suppress(RecursionError):  # Probe rows cover lists nested this deeply.
            pickler.dump(reduced)
    user_modules = frozenset(name for name in pickler.modules if not _is_library(name))
    versions = {"python": sys.implementation.cache_tag}
    for package in {name.partition(".")[0] for name in pickler.modules - user_modules} - {_PACKAGE}:
        if version := getattr(sys.modules.get(package), "__version__", None):
            versions[package] = str(version)
    return Fingerprint(hasher.hexdigest(), versions, user_modules)


def is_library_path(path: str) -> bool:
    """Return whether ``path`` belongs to Python or to an installed package."""
    return path.startswith(_LIBRARY_DIRECTORIES) or f"site-packages{os.sep}" in path


class _HashingPickler(pickle.Pickler):
    """Replaces each object by a tuple that is equal for equal objects, in any process."""

    def __init__(self, file: Any, model: Any) -> None:
        super().__init__(file, protocol=4)
        self.fast = True  # The memo would distinguish equal strings by their identity.
        self.modules: set[str] = set()
        self._queue: deque[Any] = deque()
        self._attribute_names, self._module_objects = set[str](), list[ModuleType]()
        self._visited: dict[int, tuple[int, Any]] = {}
        self._torch: Any = sys.modules.get("torch")
        # The torch adapter evaluates a module in eval mode, whatever its current mode.
        members = model if isinstance(model, list) else [model]
        self._has_fixed_mode = self._torch and all(self._is_torch_module(m) for m in members)

    def iter_objects(self, model: Any) -> Iterator[Any]:
        """Yield what to dump. Dumping queues more objects, so that long chains need no stack."""
        yield (model,)
        expanded: set[tuple[int, str]] = set()
        while self._queue:
            while self._queue:
                yield self._reduce_object(self._queue.popleft())
            # A module of the user's counts by the attributes that any of the model's code names.
            for index, module in enumerate(self._module_objects):
                for name in sorted(self._attribute_names & vars(module).keys() - {"__file__"}):
                    if (index, name) not in expanded:
                        expanded.add((index, name))
                        self._queue.append((name, vars(module)[name]))

    def persistent_id(self, value: Any) -> Any:
        kind = type(value)
        if kind in _NATIVE_TYPES:
            return None
        if isinstance(value, np.ndarray | np.generic | np.dtype):
            return _reduce_array(value)
        if id(value) not in self._visited:
            self._visited[id(value)] = len(self._visited), value  # Keeps its id from being reused.
            if kind in (list, dict):
                return None
            self._queue.append(value)
        return self._visited[id(value)][0]

    def _reduce_object(self, value: Any) -> Any:
        kind = type(value)
        if kind is tuple:
            return value
        if kind is FunctionType:
            return self._reduce_function(value)
        if isinstance(value, type):
            return self._reduce_class(value)
        if isinstance(value, CommandModel):
            return value.command, value.read_templates(), value.read_outputs
        if isinstance(value, _OPAQUE_TYPES) or str(kind.__module__).startswith(_PACKAGE):
            return (kind.__name__,)
        try:
            return self._reduce_instance(value)
        except Exception:  # A lock or a connection, or an object that holds one.
            return kind, None if _is_library(kind.__module__) else getattr(value, "__dict__", None)

    def _reduce_function(self, function: FunctionType) -> tuple[Any, ...]:
        self.modules.add(str(function.__module__))
        if _is_library(function.__module__) and "<" not in function.__qualname__:
            return function.__module__, function.__qualname__
        code, variables = function.__code__, {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The cell is empty.
                variables[name] = cell.cell_contents
        if not _is_library(function.__globals__.get("__name__")):
            names = _get_operands(code, "LOAD_GLOBAL", "LOAD_NAME") & function.__globals__.keys()
            variables |= {name: function.__globals__[name] for name in sorted(names - {"__file__"})}
        self._attribute_names |= _get_operands(code, "LOAD_ATTR", "LOAD_METHOD")
        return (
            _hash_code(code),
            (function.__defaults__, function.__kwdefaults__, vars(function)),
            tuple(variables.values()),
            [_hash_source(name) for name in sorted(_get_operands(code, "IMPORT_NAME"))],
        )

    def _reduce_class(self, cls: type) -> tuple[Any, ...]:
        self.modules.add(str(cls.__module__))
        if _is_library(cls.__module__):
            return cls.__module__, cls.__qualname__
        members = {
            name: member
            for name, member in vars(cls).items()
            if not name.startswith("__") or type(member) is FunctionType
        }
        return cls.__qualname__, cls.__bases__, members

    def _reduce_instance(self, value: Any) -> tuple[Any, ...]:
        kind = type(value)
        if isinstance(value, ModuleType):
            if not _is_library(value.__name__):
                self.modules.add(value.__name__)
                self._module_objects.append(value)
            return (value.__name__,)
        if kind in (set, frozenset):
            return tuple(sorted(value, key=repr))
        if isinstance(value, property | staticmethod | classmethod):
            return (value.fget if isinstance(value, property) else value.__func__,)
        is_decorator = _is_library(kind.__module__) and kind is not functools.partial
        if is_decorator and "__wrapped__" in getattr(value, "__dict__", ()):  # Compiled or cached.
            return (value.__wrapped__,)
        if self._torch and isinstance(value, self._torch.Tensor):
            cells = value.detach().cpu().to_dense().contiguous().flatten()
            return tuple(value.shape), cells.view(self._torch.uint8).numpy()
        if self._torch and self._is_torch_module(value):
            return kind, *self._iter_torch_state(value)
        if hasattr(kind, "get_weights") and hasattr(kind, "get_config"):
            return kind, value.get_weights()  # The pickle of a Keras model contains the date.
        reducer = copyreg.dispatch_table.get(kind)
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return (reduced,)
        return *reduced[:3], *(list(items or ()) for items in reduced[3:5])

    def _is_torch_module(self, value: Any) -> bool:
        return isinstance(value, self._torch.nn.Module)

    def _iter_torch_state(self, module: Any) -> Iterator[Any]:
        """Scripted modules cannot be pickled, and hooks are keyed by a global counter."""
        yield self._has_fixed_mode or module.training
        yield from module.named_parameters(recurse=False)
        yield from module.named_buffers(recurse=False)
        yield from module.named_children()
        for name, value in vars(module).items():
            if name.endswith(("forward_hooks", "forward_pre_hooks")):
                yield from value.values()
            elif name not in _get_torch_attributes():
                yield name, value


def _reduce_array(value: Any) -> tuple[Any, ...]:
    if isinstance(value, np.dtype):
        return (str(value),)
    array = np.asarray(value)
    if array.dtype.names:  # The padding between fields is uninitialized memory.
        return tuple(array[name] for name in array.dtype.names)
    if array.dtype.kind in "OT":
        return array.shape, array.tolist()
    cells = array.T if array.flags.f_contiguous else array
    digest = xxh3_64_intdigest(np.ascontiguousarray(cells).reshape(-1).view(np.uint8).data)
    return array.dtype.str, array.shape, cells is array, digest, getattr(value, "__dict__", None)


@functools.cache
def _get_torch_attributes() -> frozenset[str]:
    return frozenset(vars(sys.modules["torch"].nn.Module()))


@functools.lru_cache(maxsize=4096)
def _hash_code(code: CodeType) -> int:
    """Hash the instructions, which omit comments, the docstring and the names of locals."""

    def get_operand(instruction: dis.Instruction) -> Any:
        if instruction.opcode not in dis.hasconst or instruction.arg is None:
            return instruction.argval if instruction.opcode in dis.hasname else instruction.arg
        constant = code.co_consts[instruction.arg]
        if isinstance(constant, frozenset):
            return sorted(constant, key=repr)
        return _hash_code(constant) if isinstance(constant, CodeType) else constant

    instructions = [(item.opname, get_operand(item)) for item in dis.get_instructions(code)]
    return xxh3_64_intdigest(ascii((instructions, code.co_exceptiontable)).encode())


@functools.lru_cache(maxsize=4096)
def _get_operands(code: CodeType, *opnames: str) -> frozenset[str]:
    """Return the names that ``opnames`` act on, in ``code`` and in its nested functions."""
    names = frozenset(item.argval for item in dis.get_instructions(code) if item.opname in opnames)
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return names.union(*(_get_operands(inner, *opnames) for inner in nested))


def _hash_source(module_name: str) -> list[int]:
    """Hash the source of a module of the user's that a function imports when it is called."""
    with contextlib.suppress(ImportError, ValueError, OSError):
        spec = importlib.util.find_spec(module_name.partition(".")[0])
        if spec and spec.has_location and spec.origin and not is_library_path(spec.origin):
            path = Path(spec.origin)
            paths = sorted(path.parent.rglob("*.py")) if spec.submodule_search_locations else [path]
            return [xxh3_64_intdigest(source.read_bytes()) for source in paths]
    return []


@functools.cache
def _is_library(module_name: str | None) -> bool:
    if module_name in sys.builtin_module_names:
        return True
    path = getattr(sys.modules.get(module_name or ""), "__file__", None) or ""
    return is_library_path(path) and module_name != "__main__"
