"""`python -m gpubox`."""

import sys

from .cli import main

sys.exit(main())
