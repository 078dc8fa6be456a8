"""The `geoshard` command."""

import signal
import sys

from geoshard import _native


def main() -> None:
    # Python's handler would only set a flag, which nothing reads until the command ends.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.run_command(["geoshard", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
