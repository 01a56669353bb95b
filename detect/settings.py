"""The local settings of detection: `embedding.*`, `contradiction.*`, `answers.*` and `scan.*`."""

from typing import Annotated, Literal

import msgspec

Share = Annotated[float, msgspec.Meta(ge=0.0, le=1.0)]
Cosine = Annotated[float, msgspec.Meta(ge=-1.0, le=1.0)]
Threads = Annotated[int, msgspec.Meta(ge=1, le=64)]


class EmbeddingSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    # Off, search is by keyword alone, and contradictions cannot be looked for.
    enabled: bool = True
    # A built-in name, a folder or `module:factory`. A change re-embeds every cell, and detection's thresholds are
    # validated for the default alone.
    model: str = "all-MiniLM-L6-v2"
    # For other languages than English, beside the built-in `model`: this name, or a folder with a copy. It is loaded
    # when a text first needs it. Empty loads none, and such a cell is found by its keywords.
    multilingual_model: str = "paraphrase-multilingual-MiniLM-L12-v2"
    # More embeds a large import sooner, and takes cores from the agents on this machine.
    threads: Threads = 1


class ContradictionSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    # Off, this node loads no classifier. It still stores and relays the disputes that its peers find.
    enabled: bool = True
    # `nli` runs locally, `llm` sends pairs of cells to `llm_url`, `neutral` finds nothing; or `module:factory`.
    classifier: str = "nli"
    # The model behind `nli`: a built-in name or a folder. The published figures hold for the default alone.
    model: str = "DeBERTa-v3-base-mnli-fever-anli"
    # Whether `model` reads only English. Off, it is given every language, so it must be a multilingual one.
    english_only: bool = True
    # For the languages that `model` does not read: a built-in name or a folder. It is loaded when a pair first needs
    # it. Empty loads none, and leaves such cells unchecked.
    multilingual_model: str = "mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"
    # Lower catches more contradictions, and opens more false disputes.
    threshold: Share = 0.7
    # Lower rewards looser restatements, and more notes that only resemble the one they confirm.
    entailment_threshold: Share = 0.9
    # Below this a pair is not judged. Lower finds more that is reworded, and costs classifier calls.
    min_similarity: Cosine = 0.25
    # Above this a pair that differs only in case, punctuation or the spelling of amounts is never a contradiction.
    max_similarity: Cosine = 0.97
    # How many of the nearest cells are looked at. More reaches further in a crowded namespace, at more calls.
    neighbours: Annotated[int, msgspec.Meta(ge=1, le=256)] = 8
    # Whether a small model clears plainly compatible pairs first. It needs the built-in embedder and judge. Off finds
    # slightly more, at several times the cost in a crowded namespace.
    screen: bool = True
    # More drains a backlog sooner, and takes a core each (or, with `llm`, a request in flight). 0 gives the built-in
    # judge the machine's cores, from 2 to 8, at low priority; and any other classifier 2.
    max_concurrent_checks: Annotated[int, msgspec.Meta(ge=0, le=64)] = 0
    # Threads for one call of the `nli` model. More shortens a single check, and multiplies with the line above.
    threads: Threads = 1
    # The base of an OpenAI-compatible API, such as http://127.0.0.1:11434/v1. The text of cells is sent there.
    llm_url: str = ""
    # The model to ask for at `llm_url`. A small one is cheaper, and wrong more often.
    llm_model: str = ""
    # The name of the environment variable that holds the API key. Empty sends no key.
    llm_api_key_env: str = ""
    # For one request. Lower notices an outage sooner, and gives up on a slow model.
    llm_timeout_s: Annotated[float, msgspec.Meta(ge=0.01, le=600.0)] = 30.0
    # Further tries before a check is postponed. More rides out a hiccup, and holds a worker longer in an outage.
    llm_retries: Annotated[int, msgspec.Meta(ge=0, le=10)] = 2


class AnswerSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    # Whether the reader decides what answers a question. It shares the built-in judge's model, and with none it
    # downloads that at the first question. auto is on beside the built-in embedder or judge. Off goes by wording.
    reader: Literal["auto", "on", "off"] = "auto"
    # The calls of a model that one question makes at once. Fewer answers later, and leaves cores to other work.
    threads: Threads = 2


class ScanSettings(msgspec.Struct, frozen=True):
    # 0 leaves sweeps to `sayso scan`.
    every_hours: Annotated[float, msgspec.Meta(ge=0, le=10_000)] = 6.0
    # Pairs that one sweep judges. More covers a large store sooner, at up to a tenth of a CPU-second each.
    max_pairs: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = 300
