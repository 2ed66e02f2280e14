"""Fail unless a wheel holds all of the library and nothing else.

Usage: ``python check_wheel.py WHEEL CHECKOUT``
"""

import sys
import tomllib
from pathlib import Path
from zipfile import ZipFile


def main(wheel: str, checkout: str) -> None:
    project = tomllib.loads(Path(checkout, "pyproject.toml").read_text(encoding="utf-8"))
    expected = {
        f"{package.replace('.', '/')}/{path.relative_to(Path(checkout, folder)).as_posix()}"
        for package, folder in project["tool"]["setuptools"]["package-dir"].items()
        for path in Path(checkout, folder).rglob("*")
        if path.suffix in {".py", ".csv", ".typed"}
    }
    with ZipFile(wheel) as archive:
        found = {name for name in archive.namelist() if ".dist-info/" not in name}
    if found != expected:
        sys.exit(f"The wheel lacks {sorted(expected - found)} and adds {sorted(found - expected)}.")
    print(f"The wheel holds the library's {len(found)} files and nothing else.")


if __name__ == "__main__":
    main(*sys.argv[1:])
