import os
import signal
from pathlib import Path

import hypothesis

# Kernels compiled by one run of the suite serve the next, and stay out of the user's own cache.
os.environ.setdefault("FASTENV_CACHE_DIR", str(Path(__file__).parent.parent / ".cache" / "kernels"))

# A background job inherits SIGINT ignored, and the tests of Ctrl-C would wait in vain.
signal.signal(signal.SIGINT, signal.default_int_handler)

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=25)
hypothesis.settings.register_profile("long", deadline=None, database=None, max_examples=200)
hypothesis.settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
