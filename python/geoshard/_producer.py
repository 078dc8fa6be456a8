"""Writing to a topic."""

import json
from multiprocessing.util import Finalize
from typing import Any, Self, Unpack

from geoshard import _inputs, _native
from geoshard._errors import Error, log, warn
from geoshard._options import Path, ProduceOptions, ProducerOptions, absolute, keywords, located
from geoshard._plan import Plan
from geoshard._values import Record


class Producer:
    """Writes records to a topic, as `geoshard produce` does: `kafka://`, `redis://` or a directory.

    With no `plan` it takes the topic's, or the default for a new topic. The topic also stores `id_field=`,
    `cover=`, `halo=` and the columns of plain dicts, which are sent in their own shape. It cuts large records into
    chunks, and follows a migration. Threads may share it. Leaving its `with` block waits until the topic
    has acknowledged everything. After Ctrl-C it waits for 3 seconds at most.
    """

    def __init__(self, topic: Path, plan: Plan | None = None, **options: Unpack[ProducerOptions]) -> None:
        self._native = _native.Producer(absolute(topic), _native_of(plan), keywords(ProducerOptions, options))
        self._told: set[str] = set()
        self._log_notes()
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
        self._log_notes()

    def close(self) -> None:
        """Flushes, and lets go of the topic."""
        self._close(is_hurried=False)

    def _close(self, is_hurried: bool) -> None:
        if self._finalizer.still_active():
            self._finalizer.cancel()
            self._log_notes()
            counts = self._native.close(is_hurried)
            if counts:
                self._count(*counts)
            else:
                warn("the producer was interrupted before the topic had acknowledged every record")

    def _log_notes(self) -> None:
        for note in self._native.notes():
            if note not in self._told:
                self._told.add(note)
                log(False, _native.printable(f"note: {note}"))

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


def produce(
    source: _inputs.Source, to: Path, plan: Plan | None = None, **options: Unpack[ProduceOptions]
) -> dict[str, Any]:
    """Writes a file, a table, records or another topic to a topic, as `geoshard produce` does and with its options.

    It gives that command's report. Rejected records become dead letters, with a `DataWarning`.

    With a topic as the `source` and a `group`, it is a relay: it commits only what the target has acknowledged,
    and runs until Ctrl-C, or with `until_end=True` to where the source ends now.
    """
    given = keywords(ProduceOptions, options)
    with _inputs.files() as files:
        report, left_out = _native.produce(files.one(source), located(to), _native_of(plan), given)
    _inputs.warn_of_left_out(left_out)
    return dict(json.loads(report))


def _native_of(plan: Plan | None) -> _native.Plan | None:
    if not isinstance(plan, Plan | None):
        raise TypeError(f"plan= takes a Plan, such as Plan.load(path): not {type(plan).__name__}")
    return plan._native if plan else None


def _warn_of_refused(count: int) -> None:
    if count:
        warn(f"the topic refused {count} of the messages: `geoshard dead-letters list` has them")


def _close_forgotten(native: _native.Producer) -> None:
    _, refused = native.close(False) or (0, 0)
    _warn_of_refused(refused)
