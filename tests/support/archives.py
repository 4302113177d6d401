"""Build the project's sdist and wheels."""

import subprocess
import sys


def build(kind, source, out):
    command = [sys.executable, "-m", "hatchling", "build", "--target", kind, "--directory", out]
    subprocess.run(command, cwd=source, check=True, capture_output=True)
    (archive,) = out.iterdir()
    return archive
