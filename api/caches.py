"""Let parsimix start where the home folder is read-only. Importing this module does it.

PyTensor, numba and ArviZ each raise on import if they cannot write their caches, so they get a
private folder that lasts as long as the process.
"""

import os
from tempfile import TemporaryDirectory


def _is_writable(folder: str) -> bool:
    """Whether `folder`, or else the folder that would hold it, can be written to."""
    folder = os.path.expanduser(folder)
    return os.access(folder if os.path.exists(folder) else os.path.dirname(folder), os.W_OK)


_own_cache = _is_writable(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
_own_compiledir = _is_writable("~/.pytensor")
if not (_own_cache and _own_compiledir):
    _folder = TemporaryDirectory(prefix="parsimix-", ignore_cleanup_errors=True)
    if not _own_cache:
        os.environ["XDG_CACHE_HOME"] = _folder.name
    if not _own_compiledir:  # a later flag wins, so one of the user's still does
        flags = os.environ.get("PYTENSOR_FLAGS", "")
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={_folder.name},{flags}"
