"""Where compiled code is kept."""

import errno
import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    try:
        return Path(os.environ.get("FASTENV_CACHE_DIR") or platformdirs.user_cache_dir("fastenv")).expanduser()
    except RuntimeError:
        raise OSError(errno.ENOENT, "this user has no home folder for the cache: set FASTENV_CACHE_DIR") from None
