"""Support `python -m graphsafe`."""

import sys

from graphsafe.cli import console

sys.exit(console())
