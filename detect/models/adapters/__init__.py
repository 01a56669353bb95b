"""The weights that `scripts/train.py` makes. All else is downloaded."""

from functools import cache
from hashlib import sha256
from pathlib import Path

FOLDER = Path(__file__).parent
ENGLISH = FOLDER / "judge-english.safetensors"
MULTILINGUAL = FOLDER / "judge-multilingual.safetensors"
ENGLISH_READER = FOLDER / "reader-english.safetensors"
MULTILINGUAL_READER = FOLDER / "reader-multilingual.safetensors"
SCREEN = FOLDER / "screen.safetensors"
BRIDGE = FOLDER / "bridge.safetensors"

# Detectors' names, as they stand in stored diffs.
_JUDGE_PREFIX = "sayso-judge@"
_FIRST_RELEASE_DETECTOR = "DeBERTa-v3-base-mnli-fever-anli@6f5cf0a2"


@cache
def judge_name() -> str:
    """It covers the screen too, since another screen would put other pairs to the judge."""
    return _JUDGE_PREFIX + sha256(b"".join(map(Path.read_bytes, (ENGLISH, MULTILINGUAL, SCREEN)))).hexdigest()[:8]


def is_another_judge(detector: str) -> bool:
    """Whether this names the first release's built-in detector, or the judge with other weights than these."""
    return detector.startswith((_FIRST_RELEASE_DETECTOR, _JUDGE_PREFIX)) and detector != judge_name()
