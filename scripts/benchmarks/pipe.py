"""A worker's end of its pipes. This runs in the peers' environments, so it imports only the standard library."""

import json
import os
import sys
from typing import Any


class Pipe:
    def __init__(self) -> None:
        self._answers = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)  # Whatever a library prints goes to the log.

    def hear(self) -> Any:
        """None once the harness has gone."""
        return json.loads(sys.stdin.readline() or "null")

    def say(self, answer: Any) -> None:
        print(json.dumps(answer), file=self._answers, flush=True)
