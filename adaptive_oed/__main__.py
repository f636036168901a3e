import sys

from adaptive_oed.cli import main

sys.exit(main())
