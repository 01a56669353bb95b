"""Stand-in models that a test can hold up: they wait for as long as the file named in HOLD exists."""

import os
import time
from pathlib import Path

from tests.support.standins import NegationClassifier, WordEmbedder


def _wait():
    while Path(os.environ["HOLD"]).exists():
        time.sleep(0.02)


class Downloading(WordEmbedder):
    def __init__(self):
        _wait()
        super().__init__()


class Pondering(NegationClassifier):
    def classify(self, prior, new):
        _wait()
        return super().classify(prior, new)
