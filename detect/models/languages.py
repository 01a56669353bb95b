"""Choosing a model by a text's language. The one for other languages is large, and is loaded when first needed."""

import logging
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from sayso.detect.language import is_english
from sayso.store.errors import Unavailable

T = TypeVar("T")


class OnDemand(Generic[T]):
    """A model that cannot be had is given up until the next start, so that other work does not queue behind it."""

    def __init__(self, load: Callable[[], T | None], without_it: str) -> None:
        self.warning: str | None = None
        self._load: Callable[[], T | None] | None = load
        self._without_it = without_it
        self._model: T | None = None
        self._lock = threading.Lock()

    def get(self) -> T | None:
        with self._lock:
            if self._load:
                try:
                    self._model = self._load()
                except Unavailable as error:
                    self.warning = f"Until the next start, {self._without_it}. {error}"
                    logging.getLogger("sayso").warning("%s", self.warning)
                self._load = None
            return self._model


class ByLanguage(Generic[T]):
    def __init__(self, name: str, english: T, load_other: Callable[[], T | None]) -> None:
        self.name = name
        self.english = english
        self._other = OnDemand(load_other, "only English is read")

    def can_read(self, text: str) -> bool:
        return self.model_for(text) is not None

    def model_for(self, *texts: str) -> T | None:
        return self.english if all(map(is_english, texts)) else self._other.get()
