"""Where compiled code is kept."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("FASTENV_CACHE_DIR") or platformdirs.user_cache_dir("fastenv"))
