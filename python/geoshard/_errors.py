"""The exceptions, the warning and the log. The native module raises the exceptions by name, and calls `log`."""

import logging
import sys
import warnings
from collections.abc import Sequence
from types import FrameType

from geoshard import _native


class Error(Exception):
    """The base of geoshard's exceptions. It is raised itself when a file, a broker or a store fails."""


class OptionError(Error, ValueError):
    """An option is wrong, whatever the data."""


class RejectedError(Error, ValueError):
    """A record was refused. The message is the reason, and `kind` is as in a dead letter, such as `invalid`."""

    def __init__(self, reason: str, kind: str) -> None:
        super().__init__(reason, kind)
        self.reason = reason
        self.kind = kind

    def __str__(self) -> str:
        return self.reason


class IncompleteError(RejectedError):
    """A record's chunks cannot be joined. `chunks` has those that came, so that you can keep them."""

    def __init__(self, reason: str, kind: str, chunks: Sequence[bytes] = ()) -> None:
        super().__init__(reason, kind)
        self.chunks = list(chunks)


class MissingFileError(Error, FileNotFoundError):
    """A file is not there."""


class DataWarning(UserWarning):
    """Records were left out, or read in a way that you should know of."""


def warn(text: str) -> None:
    """Blames the nearest caller outside the package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(_native.printable(text), DataWarning, stacklevel=level)


def log(is_loss: bool, text: str) -> None:
    """A workflow's notice. With no logging set up, Python prints losses and notes on standard error."""
    logging.getLogger("geoshard").log(logging.WARNING if is_loss or text.startswith("note:") else logging.INFO, text)
