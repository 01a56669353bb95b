"""Questions in Chinese, Japanese, Korean and other scripts without spaces, which the built-in embedder cannot read."""

import re
import unicodedata

from sayso.store import terms

_HAN_AND_KATAKANA = "\u30a0-\u30ff\u3400-\u9fff\U00020000-\U0003134f"
_RUN = re.compile(f"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u309f\uac00-\ud7af{_HAN_AND_KATAKANA}]+")
_ASKING = re.compile(
    # In Chinese, the noun after "what" or "which" is the kind of thing, which an answer need not repeat.
    r"(?<!为)(?<!為)(?:什么|什麼|哪个|哪個|哪种|哪種|哪些)[\u3400-\u9fff]{0,3}(?![\u3400-\u9fff])"
    r"|[为為]?什[么麼]|怎[么麼][样樣]?|如何|多少|多久|多长时间|哪[里裡儿个個种種些]?|是否|请问|[谁誰几幾吗嗎呢的是在了]|何[時曜]?日?"
    r"|(?:무엇|무슨|어디|언제|누구|누가|어떤|어느|어떻게|얼마|몇|왜)[\uac00-\ud7af]*"
    # Korean endings and particles, and the hiragana that Japanese writes its grammar in.
    r"|(?:[합입됩습]니까|[하인되있]?[나가]요|에서|[은는이가을를의에])(?![\uac00-\ud7af])"
    rf"|(?<=[{_HAN_AND_KATAKANA}\w])[\u3040-\u309f]+|อะไร|ที่ไหน|เมื่อไร|ใคร|ไหม"
)
_COVERED = 0.8  # Lower lets in notes on another attribute of the subject.


def is_unspaced(question: str) -> bool:
    """False of an English question that quotes a name in such a script."""
    return sum(map(len, _RUN.findall(question))) >= max(1, len(re.findall(r"[A-Za-z]+", question)))


def covers(question: str, text: str) -> bool:
    """Whether the text has the question's opening, its Latin words, and most of its other characters in pairs."""
    asked = _ASKING.sub(" ", unicodedata.normalize("NFKC", question))
    held = set(terms.of_cell(text))
    latin = terms.of_query(_RUN.sub(" ", asked))
    covered = [
        not held.isdisjoint({run[max(0, at - 1) : at + 1], run[at : at + 2]} - ({run[at]} if len(run) > 1 else set()))
        for run in _RUN.findall(asked)
        for at in range(len(run))
    ]
    if not held.issuperset(latin):
        return False
    return covered[0] and sum(covered) >= _COVERED * len(covered) if covered else bool(latin)


def overlap(one: str, other: str) -> float:
    """The share of one text's search terms that the other has."""
    ours = set(terms.of_query(one))
    return len(ours.intersection(terms.of_cell(other))) / max(1, len(ours))
