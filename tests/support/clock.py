from datetime import UTC, datetime, timedelta


class Clock:
    """Give it to a node as `clock=`. It runs as the machine's does, from wherever it is set."""

    def __init__(self, **ahead):
        self._ahead = timedelta(**ahead)

    def __call__(self):
        return datetime.now(UTC) + self._ahead

    def skip(self, **time):
        self._ahead += timedelta(**time)
