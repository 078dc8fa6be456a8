"""What a topic's producers rejected, and what its consumer groups gave up.

Each function is the `geoshard dead-letters` command of its name, and takes that command's options as keywords.
"""

import builtins as _builtins
import json as _json
from collections.abc import Iterable
from typing import Any, Unpack

from geoshard import _native, _options
from geoshard._errors import warn as _warn
from geoshard._options import keywords as _keywords
from geoshard._options import located as _located

__all__ = ["dismiss", "list", "replay"]


def list(topic: _options.Path, **options: Unpack[_options.BrokerOptions]) -> _builtins.list[dict[str, Any]]:
    """The letters that are not dismissed, oldest first.

    Each has an `id`, a `source`, a `kind` and a `reason`, and one of `record`, `record_base64` and `fragments`.
    """
    return [*_json.loads(_native.list_dead_letters(_located(topic), _keywords(_options.BrokerOptions, options)))]


def replay(topic: _options.Path, **options: Unpack[_options.ReplayOptions]) -> dict[str, int]:
    """Produces each letter's record again, and dismisses those that are acknowledged.

    It gives the counts of `replayed` and `remaining`, with a `DataWarning` if any remain.
    """
    done = dict(_json.loads(_native.replay_dead_letters(_located(topic), _keywords(_options.ReplayOptions, options))))
    if done["remaining"]:
        _warn(f'{done["remaining"]} of the dead letters could not be replayed. The logger "geoshard" has the reasons')
    return done


def dismiss(
    topic: _options.Path, ids: str | Iterable[str] | None = None, **options: Unpack[_options.DismissOptions]
) -> int:
    """Leaves the letters with these ids, or with `all=True` every one, out of later lists and replays.

    It gives their count. If an id is unknown, it raises `Error` and dismisses none.
    """
    named = None if ids is None else [ids] if isinstance(ids, str) else [*ids]
    return _native.dismiss_dead_letters(_located(topic), named, _keywords(_options.DismissOptions, options))
