"""The last release as a peer. It comes from this repository's history."""

import os
import subprocess
from pathlib import Path

RELEASE = "ee919e6"
PACKAGES = ("core", "consumer", "worker", "evaluation", "cli")
ROOT = Path(__file__).parents[1]


def checked_out(folder: Path) -> dict[str, str]:
    """The environment in which Python imports the release."""
    archive = subprocess.check_output(["git", "archive", RELEASE, *PACKAGES], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return {"PYTHONPATH": os.pathsep.join(str(folder / package) for package in PACKAGES)}
