"""The source folders, by the names that they are imported as."""

import shutil
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
FOLDERS = _PROJECT["tool"]["setuptools"]["package-dir"]


def copy_package(target):
    """Lay the library out in `target` as it is installed, and return its folder."""
    for package, folder in FOLDERS.items():
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / folder, Path(target, *package.split(".")), ignore=ignore)
    return Path(target, "parsimix")
