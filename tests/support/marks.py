import pytest

# Any warning fails the test, but for sockets that other tests' HTTP clients left to the garbage collector.
NO_WARNINGS = pytest.mark.filterwarnings(
    "error", "ignore:unclosed:ResourceWarning", "ignore:.*stream_events.version=.v3", "ignore:The v3 streaming"
)
