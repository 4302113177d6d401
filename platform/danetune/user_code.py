"""Import code that the user names, and carry the user's own modules to the workers.

Only a command line, a job's YAML or a call may name such code, and never a run's records.
"""

import atexit
import pickle
import shutil
import site
import sys
import sysconfig
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from danetune.errors import InputError, suggest

# What this process has unpickled, by its pickle.
_LOADED: dict[bytes, Any] = {}


@dataclass(frozen=True, repr=False)
class Source:
    """A teacher or a metric on its way to a worker. It is never written to a run folder.

    role: which of those it is.
    pickled: its name or, if a script or notebook defined it, its code.
    modules: the user's own Python files that it may need, by their paths under `root`.
    """

    role: str
    name: str
    pickled: bytes
    root: str
    modules: Mapping[str, bytes]

    @classmethod
    def of(cls, role: str, name: str, value: object, module: ModuleType | None) -> Self:
        import cloudpickle

        try:
            pickled = cloudpickle.dumps(value)
        except Exception as error:
            raise InputError(
                f"The {role} {name} cannot be sent to the workers ({describe(error)}). Define it "
                "in a module of its own."
            ) from error
        _LOADED[pickled], root = value, (module and _root(module)) or Path.cwd()
        return cls(role, name, pickled, str(root), {} if _is_installed(root) else _modules_in(root))

    def load(self) -> Any:
        if self.pickled in _LOADED:
            return _LOADED[self.pickled]
        if self.modules:
            sys.path.append(self.root if self._shares_root() else self._copy())
            invalidate_caches()
        try:
            return _LOADED.setdefault(self.pickled, pickle.loads(self.pickled))
        except Exception as error:
            raise InputError(
                f"A worker cannot import the {self.role} {self.name} ({describe(error)}). Install "
                "what it needs on every node."
            ) from error

    def _shares_root(self) -> bool:
        paths = {Path(self.root, path): text for path, text in self.modules.items()}
        return all(path.is_file() and path.read_bytes() == text for path, text in paths.items())

    def _copy(self) -> str:
        folder = tempfile.mkdtemp(prefix=f"danetune-{self.role}-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        for path, text in self.modules.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(text)
        return folder


def import_named(role: str, name: str) -> tuple[Any, ModuleType]:
    """The module is installed, or is beside the running script, or in the working directory."""
    module_name, _, path = name.partition(":")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    invalidate_caches()
    try:
        module = import_module(module_name)
    except (Exception, SystemExit) as error:
        advice = "It must be installed, or be in the working directory or beside the script."
        if module_name.endswith(".py"):
            advice = f"Name the module and not its file: {Path(module_name).stem}:{path}."
        raise InputError(
            f"The module of the {role} {name} cannot be imported ({describe(error)}). {advice}"
        ) from error
    try:
        return reduce(getattr, path.split("."), module), module
    except AttributeError as error:
        public = [own for own in dir(module) if own[0] != "_" and callable(getattr(module, own))]
        hint = f" {suggest(path, public)}" if public else ""
        raise InputError(f"{module_name} has no {role} {path!r}.{hint}") from error


def describe(error: BaseException) -> str:
    """A user's error, on one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300].rstrip('.')}"


def _root(module: ModuleType) -> Path | None:
    """The entry of `sys.path` under which the module's Python file lies."""
    # Not `getattr`, which would make a lazy module load.
    keys = getattr(module, "__dict__", {})
    if not (isinstance(file := keys.get("__file__"), str) and file.endswith(".py")):
        return None
    path, name = Path(file).absolute(), str(keys.get("__name__"))
    depth = name.count(".") + (path.name == "__init__.py")
    return path.parents[depth] if depth < len(path.parents) and path.is_file() else None


def _is_installed(root: Path) -> bool:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return any(root.resolve() == Path(folder).resolve() for folder in folders)


def _modules_in(root: Path) -> dict[str, bytes]:
    """Those that have been imported from there, but for the script itself and danetune."""
    others = ("__main__", "__mp_main__", "danetune")
    loaded = [own for name, own in list(sys.modules.items()) if name.split(".")[0] not in others]
    files = (Path(str(own.__file__)).absolute() for own in loaded if _root(own) == root)
    return {file.relative_to(root).as_posix(): file.read_bytes() for file in files}
