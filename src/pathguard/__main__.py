import sys

from pathguard.cli import main

sys.exit(main())
