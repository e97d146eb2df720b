"""The folders in which this user's catalogs lie. They are outside the store, which may be remote or read-only."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path


def catalogs_folder(location: str | None) -> Path:
    """Returns the folder for the catalogs of a store or, for None, of logs on disk."""
    from platformdirs import user_cache_dir

    name = "files"
    if location is not None:
        place = location if "://" in location else os.path.realpath(location)
        name = hashlib.sha256(os.fsencode(place)).hexdigest()[:16]
    return Path(user_cache_dir("chatmedia", appauthor=False), "catalogs", name)


def remove_catalogs(location: str) -> None:
    """Removes a store's catalogs.

    One that cannot be removed now goes when it is next used, since an erasure changes a catalog's name.
    """
    with suppress(OSError):
        for file in catalogs_folder(location).glob("*.db*"):
            file.unlink()
