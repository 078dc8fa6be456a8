"""A pytest plugin that skips the tests that read the outside data, on a machine that lacks it."""

import os

import pytest

# The names under which a `conftest.py` gives its tests the data's folders.
FOLDERS = {"DATA", "SHARED"}


def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    folder = os.environ["GEOSHARD_SHARED"]
    if os.path.isdir(folder):
        return
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if FOLDERS.intersection(item.function.__code__.co_names) or folder in repr(parameters):
            item.add_marker(pytest.mark.skip(reason=f"there is no test data at {folder}"))
