"""Import the full danetune if it is installed, and otherwise the copy in danetune-runtime.

pip deletes a distribution's files even if another one has them too. So the runtime keeps its copy
in a folder of its own, and installs this file as `danetune.py`. Unlike a .pth file, it also works
after `pip install --target`.
"""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path


def _replace_this_module() -> None:
    # Python itself prefers a package beside this file, but not a later one, such as a checkout.
    full = [folder for folder in sys.path if Path(folder, "danetune", "__init__.py").is_file()]
    own = str(Path(__file__).with_name("danetune_runtime"))
    spec = PathFinder.find_spec("danetune", [*full, own])
    if spec is None or spec.loader is None:
        raise ImportError(f"{own} is missing. Install danetune-runtime again.")
    sys.modules["danetune"] = package = module_from_spec(spec)
    spec.loader.exec_module(package)


_replace_this_module()

if __name__ == "__main__":
    from danetune.cli import main

    main()
