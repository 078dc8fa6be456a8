"""Large records, for those who use a broker's own client."""

import secrets
from collections.abc import Callable
from typing import Self, Unpack

from geoshard import _native
from geoshard._errors import IncompleteError
from geoshard._options import AssemblyOptions, ChunkOptions, CutOptions, Size, keywords
from geoshard._values import Record


def chunk(record: Record, budget: Size | None = None, **options: Unpack[CutOptions]) -> list[bytes]:
    """A record as messages of at most `budget` bytes: 700 KiB unless given. One that fits is one message.

    Send them all to the partition that `Plan.route` gives for the record. They are the lines of
    `geoshard chunk`. With `claim_store`, a large record is put there, and one message points to it.
    """
    chunker = _native.Chunker(keywords(ChunkOptions, {**options, "budget": budget}))
    # Two sendings of one record must not be taken for one.
    return chunker.lines(record, secrets.randbits(63)).split(b"\n")[:-1]


class Reassembler:
    """Joins chunks in any order, in bounded memory. The keywords are the options of `geoshard assemble`.

    A record is given up when its chunks are damaged, wait too long, or are unfinished at `close`.
    `on_incomplete` is then called with an `IncompleteError`. Without it, that is raised.
    """

    def __init__(
        self, *, on_incomplete: Callable[[IncompleteError], object] | None = None, **options: Unpack[AssemblyOptions]
    ) -> None:
        self._native = _native.Assembler(keywords(AssemblyOptions, options))
        self._on_incomplete = on_incomplete or _raise

    def add(self, message: bytes | str) -> bytes | None:
        """The whole record, if this message is one or completes one. Otherwise `None`.

        It gives up overdue records first, so if it raises for one of those, add the message again.
        """
        self.expire()
        whole, ruined = self._native.add(message.encode() if isinstance(message, str) else bytes(memoryview(message)))
        self._give_up(ruined)
        return whole

    def expire(self) -> None:
        """Gives up the records that are overdue. Call it now and then while no message comes."""
        while self._give_up(self._native.expire()):
            pass

    def close(self) -> None:
        """Gives up every unfinished record."""
        while self._give_up(self._native.finish()):
            pass

    def _give_up(self, group: tuple[str, str, list[str]] | None) -> bool:
        if group:
            reason, kind, chunks = group
            self._on_incomplete(IncompleteError(reason, kind, [chunk.encode() for chunk in chunks]))
        return bool(group)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None or self._on_incomplete is not _raise:
            self.close()


def _raise(error: IncompleteError) -> None:
    raise error
