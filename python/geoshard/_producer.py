"""Writing to a topic."""

from multiprocessing.util import Finalize
from typing import Self, Unpack

from geoshard import _native
from geoshard._errors import Error, warn
from geoshard._options import Path, ProducerOptions, absolute, words
from geoshard._plan import Plan
from geoshard._values import Record


class Producer:
    """Writes records to a topic, as `geoshard produce` does: `kafka://`, `redis://` or a directory.

    With no `plan` it takes the topic's, or the default for a new topic. It cuts large records into
    chunks, and follows a migration. Threads may share it. Leaving its `with` block waits until the topic
    has acknowledged everything. After Ctrl-C it waits for 3 seconds at most.
    """

    def __init__(self, topic: Path, plan: Plan | None = None, **options: Unpack[ProducerOptions]) -> None:
        if not isinstance(plan, Plan | None):
            raise TypeError(f"plan= takes a Plan, such as Plan.load(path): not {type(plan).__name__}")
        line = words(ProducerOptions, options)
        if plan and plan._native.seed is not None:
            line.append(f"--seed={plan._native.seed}")
        self._native = _native.Producer(absolute(topic), plan._native if plan else None, line)
        self._acknowledged = self._refused = 0
        # One that is never closed still sends what it holds. A multiprocessing child runs no other exit hook.
        self._finalizer = Finalize(self, _close_forgotten, (self._native,), exitpriority=0)

    @property
    def plan(self) -> Plan:
        """The plan that it routes by."""
        return Plan._of(self._native.plan())

    @property
    def acknowledged(self) -> int:
        """How many records the topic had acknowledged at the last `flush` or `close`."""
        return self._acknowledged

    def send(self, record: Record) -> None:
        """Queues a record, in any form that `Plan.route` takes. It leaves within about 20 ms.

        It raises `RejectedError` for a bad record, and the producer goes on. It raises `Error` once the
        topic has failed: what was sent since the last `flush` may then be missing.
        """
        self._native.send(record)

    def flush(self) -> None:
        """Waits until the topic has acknowledged every record so far."""
        self._count(*self._native.flush())

    def close(self) -> None:
        """Flushes, and lets go of the topic."""
        self._close(is_hurried=False)

    def _close(self, is_hurried: bool) -> None:
        if self._finalizer.still_active():
            self._finalizer.cancel()
            counts = self._native.close(is_hurried)
            if counts:
                self._count(*counts)
            else:
                warn("the producer was interrupted before the topic had acknowledged every record")

    def _count(self, acknowledged: int, refused: int) -> None:
        self._acknowledged, newly, self._refused = acknowledged, refused - self._refused, refused
        _warn_of_refused(newly)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        try:
            self._close(is_hurried=isinstance(raised, KeyboardInterrupt))
        except Error as error:
            if raised is None:
                raise
            if str(error) != str(raised):
                warn(str(error))


def _warn_of_refused(count: int) -> None:
    if count:
        warn(f"the topic refused {count} of the messages: `geoshard dead-letters list` has them")


def _close_forgotten(native: _native.Producer) -> None:
    _, refused = native.close(False) or (0, 0)
    _warn_of_refused(refused)
