"""The same program as the `recbole-siurec` command."""

import sys

from recbole_siurec.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
