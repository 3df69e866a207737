"""The folder, outside the checkout, that holds everything installed from a registry.

An install is named by a hash of the files that pin it, so checkouts share it until a pin changes.
This module does not know what is installed.
"""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

SUITE = Path(__file__).resolve().parent.parent


def root() -> Path:
    """Returns `$CORELANE_CACHE`, by default `corelane` in the user's cache folder."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("CORELANE_CACHE") or user_cache / "corelane").resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def installed(name: str, pins: Iterable[Path], install: Callable[[Path], None]) -> Path:
    """Returns the folder that `install` filled for these pins, calling it if there is none yet."""
    digest = hashlib.sha256()
    for pin in sorted(pins):
        digest.update(pin.read_bytes())
    folder = root() / f"{name}-{digest.hexdigest()[:12]}"
    complete = folder / ".complete"
    with (root() / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            install(folder)
            complete.touch()
    return folder
