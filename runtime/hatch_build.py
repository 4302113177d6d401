"""Take the runtime's metadata from the full package's, so that nothing is stated twice."""

import sys
import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement


class RuntimeMetadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        checkout = Path(self.root).parent
        sys.path.insert(0, str(checkout / "platform"))
        from danetune.installation import EXTRAS

        full = tomllib.loads((checkout / "pyproject.toml").read_text("utf-8"))["project"]
        bounded = {Requirement(line).name: line for line in full["dependencies"]}
        extras = {extra: [bounded[name] for name in names] for extra, names in EXTRAS.items()}
        extras["all"] = sorted(set().union(*extras.values()))
        metadata["dependencies"] = [bounded[name] for name in self.config["dependencies"]]
        metadata["optional-dependencies"] = extras
        metadata["requires-python"] = full["requires-python"]
        metadata["scripts"] = full["scripts"]
