"""Moving a live topic's producers and consumers to a new topic with another plan, in order.

Each function is the `geoshard migrate` command of its name, and gives the status that `--json` prints.
`old` is the topic to migrate from, or one that has migrated to it. Every step can be run again.
"""

import json as _json
from typing import Any, Unpack

from geoshard import _native, _options
from geoshard._options import keywords as _keywords
from geoshard._options import located as _located
from geoshard._plan import Plan

__all__ = ["abort", "finish", "start", "status"]


def start(
    old: _options.Path, to: _options.Path, plan: Plan, **options: Unpack[_options.MigrateOptions]
) -> dict[str, Any]:
    """Creates the topic `to` with `plan`, on the same broker, and has producers write each event to both."""
    if not isinstance(plan, Plan):
        raise TypeError(f"plan= takes a Plan, such as Plan.load(path): not {type(plan).__name__}")
    given = _keywords(_options.MigrateOptions, options)
    return dict(_json.loads(_native.start_migration(_located(old), _located(to), plan._native, given)))


def status(old: _options.Path, **options: Unpack[_options.MigrateOptions]) -> dict[str, Any]:
    """The `phase`, and in `blockers` which producer or group is holding things up."""
    return dict(_json.loads(_native.migration_status(_located(old), _keywords(_options.MigrateOptions, options))))


def finish(old: _options.Path, **options: Unpack[_options.StepOptions]) -> dict[str, Any]:
    """Has producers write to the new topic alone. It raises `Error` while anything is in the way, unless `force`."""
    return dict(_json.loads(_native.finish_migration(_located(old), _keywords(_options.StepOptions, options))))


def abort(old: _options.Path, **options: Unpack[_options.StepOptions]) -> dict[str, Any]:
    """Has producers write to the old topic alone again. It raises `Error` once a group has crossed.

    With `force` it goes ahead although other clients already read or write the new topic.
    """
    return dict(_json.loads(_native.abort_migration(_located(old), _keywords(_options.StepOptions, options))))
