"""Decides where spatial data goes: partition keys for streams, and layouts for GeoParquet lakes.

>>> import geoshard
>>> geoshard.Plan().route({"type": "Point", "coordinates": [-122.4194, 37.7749]})
Route(key='86283082fffffff', partition=3)
"""

from geoshard import dead_letters, lake, migrate
from geoshard._chunks import Reassembler, chunk
from geoshard._consumer import Consumer, Message, Partitions
from geoshard._errors import DataWarning, Error, IncompleteError, OptionError, RejectedError
from geoshard._native import VERSION as _VERSION
from geoshard._plan import Plan
from geoshard._producer import Producer, produce
from geoshard._values import Route
from geoshard._workflows import compare, normalize, watch

__version__: str = _VERSION

__all__ = [
    "Consumer",
    "DataWarning",
    "Error",
    "IncompleteError",
    "Message",
    "OptionError",
    "Partitions",
    "Plan",
    "Producer",
    "Reassembler",
    "RejectedError",
    "Route",
    "chunk",
    "compare",
    "dead_letters",
    "lake",
    "migrate",
    "normalize",
    "produce",
    "watch",
]

# Pickles and tracebacks then have the public names, which outlast the private modules.
for _name in __all__:
    if callable(globals()[_name]):
        globals()[_name].__module__ = __name__
del _name
