"""Rebuild the weights in detect/models/adapters from the data in training/, on a CPU.

python3 scripts/run.py train [english] [screen] [multilingual] [reader] [multilingual-reader] [bridge] [--out FOLDER]
"""

import argparse
from pathlib import Path
from random import Random

import numpy as np
from safetensors.numpy import save_file

from sayso.detect import loading
from sayso.detect.models import adapters, deberta, hub, nli
from sayso.detect.models.graph import Floats
from sayso.detect.quantities import in_one_spelling
from sayso.detect.settings import EmbeddingSettings
from training import bridge, lessons, mining, questions, screening, tuning

DATA = Path(__file__).resolve().parent.parent / "training"
EPOCHS, CORRECTING_EPOCHS, READER_EPOCHS = 3, 2, 2
BESIDE = 2500  # Of training/pairs, drawn afresh for each epoch over the corrections or the other languages.
# Added to the logits of same, compatible, clash and update, so that the default thresholds suit a live store, where
# nearly every pair is compatible. They were chosen on training/tuning.
ENGLISH_SHIFT = (-0.6, 0.0, -0.8, -0.8)
MULTILINGUAL_SHIFT = (-0.3, 0.0, -0.3, -0.3)


def english(rng: Random) -> dict[str, Floats]:
    folder, pairs = hub.fetch(hub.NLI, "HF_HUB_CACHE"), lessons.read(DATA.glob("pairs/*.txt"))
    adapter = tuning.tune(folder, lessons.LABELS, [lessons.epoch(pairs, rng) for _ in range(EPOCHS)], rng)
    return _finished(corrected(folder, adapter, pairs, rng), ENGLISH_SHIFT)


def multilingual(rng: Random) -> dict[str, Floats]:
    pairs, in_english = lessons.read(DATA.glob("languages/*.txt")), lessons.read(DATA.glob("pairs/*.txt"))
    epochs = [lessons.epoch(pairs + rng.sample(in_english, BESIDE), rng) for _ in range(EPOCHS)]
    folder = hub.fetch(hub.MULTILINGUAL_NLI, "HF_HUB_CACHE")
    return _finished(tuning.tune(folder, lessons.LABELS, epochs, rng), MULTILINGUAL_SHIFT)


def corrected(folder: Path, adapter: dict[str, Floats], pairs: list[lessons.Pair], rng: Random) -> dict[str, Floats]:
    """Half way between the adapter and what a short last stage makes of it, which flags too much."""
    corrections = lessons.read(DATA.glob("corrections/*.txt"))
    epochs = [lessons.epoch(corrections + rng.sample(pairs, BESIDE), rng) for _ in range(CORRECTING_EPOCHS)]
    after = tuning.tune(folder, lessons.LABELS, epochs, rng, start=adapter)
    return {name: (adapter[name] + after[name]) / 2 for name in adapter}


def screen(rng: Random) -> dict[str, Floats]:
    """Taught by the labels, and by the judge in detect/models/adapters on pairs that have none."""
    labelled = lessons.read([*DATA.glob("pairs/*.txt"), *DATA.glob("corrections/*.txt")])
    embedder = loading.load_embedder(EmbeddingSettings(threads=2))
    mined = mining.proposed(DATA, labelled, embedder, rng) + mining.of_the_project(DATA.parent, embedder, rng)
    judge = deberta.adapted(hub.fetch(hub.NLI, "HF_HUB_CACHE"), adapters.ENGLISH, threads=2)
    examples = list(map(screening.of_label, labelled))
    examples += [screening.of_logits(*pair, judge(*nli.question(*in_one_spelling(*pair), False))) for pair in mined]
    texts = sorted({text for example in examples for text in example[:2]})
    vectors = dict(zip(texts, embedder.english.embed(texts), strict=True))
    return _finished(screening.tune(embedder.english.model, vectors, examples, rng))


def english_reader(rng: Random) -> dict[str, Floats]:
    quizzed, labelled = questions.quizzes(DATA.glob("quizzes/*.txt")), _labelled_questions()
    epochs = [questions.epoch(quizzed, rng) + labelled for _ in range(READER_EPOCHS)]
    return _finished(tuning.tune(hub.fetch(hub.NLI, "HF_HUB_CACHE"), nli.READER_LABELS, epochs, rng))


def multilingual_reader(rng: Random) -> dict[str, Floats]:
    quizzed = questions.quizzes(DATA.glob("quizzes/languages/*.txt"))
    in_english = questions.epoch(questions.quizzes(DATA.glob("quizzes/*.txt")), rng) + _labelled_questions()
    epochs = [questions.epoch(quizzed, rng) + rng.sample(in_english, BESIDE) for _ in range(READER_EPOCHS)]
    return _finished(tuning.tune(hub.fetch(hub.MULTILINGUAL_NLI, "HF_HUB_CACHE"), nli.READER_LABELS, epochs, rng))


def _labelled_questions() -> list[lessons.Lesson]:
    return questions.labelled([*DATA.glob("questions/*.txt"), *DATA.glob("changes/*.txt")])


def between_embedders(rng: Random) -> dict[str, Floats]:
    notes = sorted({note for pair in lessons.read(DATA.glob("pairs/*.txt")) for note in (pair.prior, pair.new)})
    folders = (hub.fetch(model, "HF_HUB_CACHE") for model in (hub.EMBEDDER, hub.MULTILINGUAL_EMBEDDER))
    return bridge.fit(*folders, rng.sample(notes, bridge.NOTES))


def _finished(adapter: dict[str, Floats], shift: tuple[float, ...] = (0.0,)) -> dict[str, Floats]:
    adapter["classifier.bias"] += np.array(shift, np.float32)
    return {name: weight.astype(np.float16) for name, weight in adapter.items()}


JOBS = {
    "english": (english, adapters.ENGLISH),
    "screen": (screen, adapters.SCREEN),
    "multilingual": (multilingual, adapters.MULTILINGUAL),
    "reader": (english_reader, adapters.ENGLISH_READER),
    "multilingual-reader": (multilingual_reader, adapters.MULTILINGUAL_READER),
    "bridge": (between_embedders, adapters.BRIDGE),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}; by default all")
    parser.add_argument("--out", type=Path, default=adapters.FOLDER)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.jobs) - JOBS.keys():
        parser.error(f"there is no job {min(unknown)!r}")
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.jobs or JOBS:
        job, file = JOBS[name]
        print(f"Training {file.name}", flush=True)
        save_file(job(Random(options.seed)), options.out / file.name)


if __name__ == "__main__":
    main()
