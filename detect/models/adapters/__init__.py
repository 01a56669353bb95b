"""The weights that `scripts/train.py` makes. All else is downloaded."""

from functools import cache
from hashlib import sha256
from pathlib import Path

FOLDER = Path(__file__).parent
ENGLISH = FOLDER / "judge-english.safetensors"
MULTILINGUAL = FOLDER / "judge-multilingual.safetensors"
ENGLISH_READER = FOLDER / "reader-english.safetensors"
MULTILINGUAL_READER = FOLDER / "reader-multilingual.safetensors"
BRIDGE = FOLDER / "bridge.safetensors"

_JUDGES = ("sayso-judge@", "DeBERTa-v3-base-mnli-fever-anli@6f5cf0a2")  # As they stand in stored diffs.


@cache
def judge_name() -> str:
    return _JUDGES[0] + sha256(ENGLISH.read_bytes() + MULTILINGUAL.read_bytes()).hexdigest()[:8]


def is_another_judge(detector: str) -> bool:
    """Whether a detector's name is that of another release's built-in one."""
    return detector.startswith(_JUDGES) and detector != judge_name()
