"""Check that the package and its extras resolve to wheels alone, on every platform and Python that we claim.

It needs `uv`, and installs nothing. `tox -e wheels` runs it.
"""

import itertools
import os
import subprocess
import sys
import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).parents[1] / "pyproject.toml"
PLATFORMS = ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "aarch64-apple-darwin", "x86_64-pc-windows-msvc"]
CLASSIFIER = "Programming Language :: Python :: "


def claimed_pythons() -> list[str]:
    """List the versions that the classifiers name, such as 3.11."""
    classifiers = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]["classifiers"]
    return [line.removeprefix(CLASSIFIER) for line in classifiers if line.startswith(f"{CLASSIFIER}3.")]


def resolves(python: str, platform: str) -> bool:
    """Say whether there is a wheel for every dependency. If not, uv prints the cause."""
    command = ["uv", "pip", "compile", str(PYPROJECT), "--extra", "all", "--only-binary", ":all:", "--quiet"]
    command += ["--python-version", python, "--python-platform", platform]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    return subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=False).returncode == 0


if __name__ == "__main__":
    failures = 0
    for python, platform in itertools.product(claimed_pythons(), PLATFORMS):
        is_resolved = resolves(python, platform)
        print(python, platform, "ok" if is_resolved else "FAILED", flush=True)
        failures += not is_resolved
    sys.exit(failures > 0)
