"""The `policyjob` command."""

import signal
import sys

from policyjob import _native


def main() -> int:
    # Python's own handler would wait for the command to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["policyjob", *sys.argv[1:]], [sys.executable, __file__])


if __name__ == "__main__":
    sys.exit(main())
