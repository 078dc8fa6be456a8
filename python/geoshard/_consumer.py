"""Reading from a topic."""

import dataclasses
import json
import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, Unpack

from geoshard import _native
from geoshard._errors import Error, warn
from geoshard._options import ConsumerOptions, Path, absolute, keywords


@dataclasses.dataclass(slots=True)
class Message:
    """One event, with its chunks joined. Delivery is at least once, so drop repeats by `event_id`.

    With `halo` it is a copy of another partition's event, and has that event's id. After a migration,
    `topic` is not the one that the consumer named. `source_key`, `headers` and `timestamp_ms` are those that
    another producer gave it. A `retraction` says that its partition no longer holds the row with that key.
    """

    value: bytes
    key: str | None
    partition: int
    offset: int
    event_id: str | None
    delivery_id: str | None
    halo: bool = False
    topic: str = ""
    source_key: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()
    timestamp_ms: int | None = dataclasses.field(default=None, compare=False)
    tombstone: bool = False
    retraction: bool = False

    def json(self) -> Any:
        """The record, parsed."""
        return json.loads(self.value)


class Partitions(list[int]):
    """Some partitions' numbers, in order, with the address of their `topic`."""

    def __init__(self, numbers: Iterable[int] = (), topic: str = "") -> None:
        super().__init__(numbers)
        self.topic = topic


class Consumer:
    """Iterates over a topic's events, as `geoshard consume` does and with its options.

    With a `group`, a message counts as done when you ask for the next, or leave the `with` block
    without an exception. With `auto_commit=False`, only `commit` stores the group's offsets.

    `on_problem` is called with the text of each problem, such as a record whose chunks never came.
    Without it, each is a `DataWarning`. One thread at a time may read, and any may `close`.

    `on_assign` is called with the `Partitions` that the consumer gains, before their first message.
    `on_revoke` is called with those that it loses, before their last commit, and with the rest when the
    reading thread closes it. If that raises, nothing more is committed by itself.
    """

    def __init__(
        self,
        topic: Path,
        *,
        auto_commit: bool = True,
        on_problem: Callable[[str], object] | None = None,
        on_assign: Callable[[Partitions], object] | None = None,
        on_revoke: Callable[[Partitions], object] | None = None,
        **options: Unpack[ConsumerOptions],
    ) -> None:
        self._native = _native.Consumer(absolute(topic), keywords(ConsumerOptions, options))
        self._auto_commit = auto_commit
        self._on_problem = on_problem or warn
        self._on_assign, self._on_revoke = on_assign, on_revoke
        self._assigned: dict[str, set[int]] = {}
        self._taken = self._done = 0
        self._has_ended = self._is_closed = False
        self._reader = threading.get_ident()

    @property
    def ended(self) -> bool:
        """Whether it has reached the end, with `until_end=True` or on a directory with no group."""
        return self._has_ended

    @property
    def assignment(self) -> list[Partitions]:
        """The partitions that it has now, for each topic. During a migration there are two."""
        return [Partitions(sorted(numbers), topic) for topic, numbers in self._assigned.items() if numbers]

    def poll(self, timeout: float | None = None) -> Message | None:
        """The next message. It gives `None` at the end, once closed, or after about `timeout` seconds."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        self._done, self._reader = self._taken, threading.get_ident()
        while not (self._has_ended or self._is_closed):
            try:
                step = self._native.step()
                if step == "due" and self._auto_commit:
                    self.commit()
            except Error:
                if self._is_closed:
                    break
                raise
            if step == "due":
                continue
            if isinstance(step, str):
                self._has_ended = step == "end"
                if time.monotonic() >= deadline:
                    break
            elif isinstance(step, list):
                for topic, revoked, _ in step:
                    self._revoke(Partitions(revoked, topic))
                for topic, _, assigned in step:
                    self._assign(Partitions(assigned, topic))
            elif len(step) == 1:
                self._on_problem(step[0])
            else:
                message = Message(*step[:8], *step[8])
                self._taken += 1
                return message
        return None

    def _assign(self, partitions: Partitions) -> None:
        self._assigned.setdefault(partitions.topic, set()).update(partitions)
        if partitions and self._on_assign:
            self._on_assign(partitions)

    def _revoke(self, partitions: Partitions) -> None:
        self._assigned.setdefault(partitions.topic, set()).difference_update(partitions)
        if partitions and self._on_revoke:
            try:
                self._on_revoke(partitions)
            except BaseException:
                # What was made of their messages may not have been saved.
                self._auto_commit = False
                raise

    def commit(self) -> None:
        """Commits the group's offsets, up to the last message that you were given."""
        self._done = self._taken
        self._native.commit(self._done)

    def close(self) -> None:
        """Commits, unless `auto_commit` is off, and leaves the group."""
        # Another thread cannot know that the reader has dealt with its last message.
        self._close(self._taken if self._reader == threading.get_ident() else self._done, is_hurried=False)

    def _close(self, done: int, is_hurried: bool) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        try:
            for partitions in self.assignment if self._reader == threading.get_ident() else []:
                self._revoke(partitions)
        finally:
            self._native.close(done if self._auto_commit else None, is_hurried)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Message:
        message = self.poll()
        if message is None:
            raise StopIteration
        return message

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        if raised is None:
            return self.close()
        try:
            self._close(self._done, is_hurried=isinstance(raised, KeyboardInterrupt))
        except Error as error:
            warn(f"the group's offsets were not committed: {error}")
