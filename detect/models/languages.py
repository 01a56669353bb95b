"""Choosing a model by a text's language. The one for other languages is large, and is loaded when first needed."""

import logging
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from sayso.detect.language import is_english
from sayso.store.errors import Unavailable

T = TypeVar("T")


class ByLanguage(Generic[T]):
    """A model that cannot be had is given up until the next start, so that English notes do not queue behind it."""

    def __init__(self, name: str, english: T, load_other: Callable[[], T | None]) -> None:
        self.name = name
        self.english = english
        self._load: Callable[[], T | None] | None = load_other
        self._other: T | None = None
        self._lock = threading.Lock()

    def can_read(self, text: str) -> bool:
        return self.model_for(text) is not None

    def model_for(self, *texts: str) -> T | None:
        if all(map(is_english, texts)):
            return self.english
        with self._lock:
            if self._load:
                try:
                    self._other = self._load()
                except Unavailable as error:
                    logging.getLogger("sayso").warning("Until the next start, only English is read. %s", error)
                self._load = None
            return self._other
