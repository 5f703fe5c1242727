import sys

from fastenv.cli import main

sys.exit(main())
