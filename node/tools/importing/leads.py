"""What a heading or a lead-in line does to the items under it.

"Push to main" under "Never" must not be stored as an instruction to push to main. Where the grammar is plain the two
are joined into a sentence; where it is not, the lead is kept in front with a colon, which is never wrong.
"""

import re
from dataclasses import dataclass, replace

from sayso.detect import vocabulary


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_NOT = r"(?:never|do not|don't|dont|must not|mustn't|should not|shouldn't|shall not|may not|cannot)"
_THESE = r"(?:,? ever)?(?: do)?(?: any of)?(?: (?:this|that|these|the following|it))?(?: things)?"
_BAN = _pattern(
    rf"(?:(?:hard |strict )?(?:things|what|rules) )?(?:(?:that )?(?:you|we|to) )?(?:(?:must|should|please) )?"
    rf"(?:{_NOT}|not to|do nots|don'?ts|nevers){_THESE}(?: (?:list|rules))?"
)
_AVOID = _pattern(
    rf"(?:(?:\w+ )?(?:things|what|patterns|practices|mistakes|pitfalls|anti-?patterns) to |please |always )?"
    rf"avoid{_THESE}"
    r"|(?:\w+ )?anti[- ]?patterns?(?: to avoid)?|bad(?: practices| examples?)?|wrong|incorrect|no-?nos|off[- ]limits"
    r"|(?:strictly )?(?:forbidden|prohibited|banned|disallowed|discouraged|not allowed|not permitted)(?: \w+)?"
)
_NEGATIVE = _pattern(rf"\b(?:{_NOT}|not to|avoid|forbidden|prohibited|banned|not allowed|no circumstances)\b")
_OPEN_ENDED = _pattern(
    rf"(?!why\b)(?:.*\b(?:{_NOT}|not to)(?: be)?(?: \w+)?(?: (?:these|the following)(?: \w+)?)?"
    r"|.*\bto avoid|avoid (?:\w+ing|(?:\w+ )?(?:these|the following)(?: \w+)?)"
    rf"|.*\b(?:what not to|{_NOT} do|to avoid|don'ts|anti-?patterns)\b.*|(?:common |frequent )?mistakes"
    r"|stop(?: \w+ing)?|deprecated(?: \w+)?|obsolete|rejected(?: \w+)?|non[- ]?goals?|out[- ]of[- ]scope|unsupported"
    r"|not (?:supported|recommended|in scope|planned)|no longer(?: \w+)?|won't (?:do|fix)"
    r"|.*no circumstances(?: \w+){0,2}"
    rf"|.*\b(?:{_NOT}|avoid)\b.*\b(?:these|the following)\b.*)"
)
_DOS_AND_DONTS = _pattern(r"\b(?:do'?s?|always|prefer|good)\s*(?:and|&|/|vs\.?|or)\s*(?:do ?n|never|avoid|bad)")
_ALLOWS = _pattern(
    r"(?:always |what to )?do(?:'?s| this| these)?|always|must|good(?: \w+)?|correct|right|better|allowed"
    r"|prefer(?:red)?|exceptions?|alternatives?|why|reasons?|rationale|fix|solution|best practices"
    r"|(?:do this |do |use )?instead(?:,? (?:do|use))?"
)
_SAYS_NOTHING = _pattern(
    r"(?:(?:key|general|other|some|core) )?(?:rules?|notes?|guidelines?|important|tips?|steps|conventions|principles)"
    r"|(?:for )?examples?"
)
_CONDITION = _pattern(r"(?:only )?(?:when|whenever|if|unless|for|in|on|before|after|while|during|until)\b")
_SPEAKS_FOR_ITSELF = _pattern(
    rf"(?:[^:.`]{{1,30}}: )?(?:{_NOT}|no|not|avoid|always|instead|prefer)\b(?!-)"
    r"|(?:[\w`./*-]+ ){1,4}(?:must|should|shall|is|are|may|can)(?: not|n't|not| never)\b"
    r"|(?:do|do this|do (?:this )?instead|good|better|correct|right|fix|solution|why[^:]{0,20}):"
    r"|(?:use|do) [^.,;:(\u2014-]*\binstead\W*$"
)
_CROSS = "\u274c\u274e\u2717\u2718\U0001f6ab\u26d4"
_TICK = "\u2705\u2713\u2714"
_MARK = re.compile(f"^[{_CROSS}{_TICK}]\ufe0f? *")
_VERBS = vocabulary.COMMANDS | {"hardcode", "hard-code", "force-push", "bypass", "introduce", "expose", "rely", "mix"}


@dataclass(frozen=True)
class Lead:
    ban: str = ""  # "Do not", "Never" or "Avoid".
    stem: str = ""  # Words that each item completes, such as "Agents must never" or "Do not edit these files".
    context: str = ""  # A label or a condition, such as "Python" or "When writing tests".

    def apply(self, item: str) -> str:
        ticked, ban = item[:1] in _TICK, self.ban or ("Avoid" if item[:1] in _CROSS else "")
        item = _MARK.sub("", item)
        if item and not ticked and not _SPEAKS_FOR_ITSELF.match(_straight_quotes(item)):
            item = _completed(self.stem, item) if self.stem else _banned(ban, item) if ban else item
        return f"{self.context}: {item}" if self.context else item

    def apply_to_prose(self, sentence: str) -> str:
        """A paragraph under "Never" usually explains the ban, so only one that starts with a verb is banned."""
        first = _first_word(sentence)
        return self.apply(sentence) if first in _VERBS or first in vocabulary.NOUN_VERBS else Lead().apply(sentence)

    def under_heading(self, heading: str) -> "Lead":
        words = _words(heading)
        if (labelled := self._under_label(heading)) is not None:
            return labelled
        if (remark := re.search(r"\(([^()]+)\)\W*$", heading)) and is_label(remark[1]):  # "Git (never do these)"
            return self.under_heading(remark[1])
        if _OPEN_ENDED.fullmatch(words) or (_NEGATIVE.search(words) and heading.endswith(":")):
            return Lead(stem=words)
        return Lead() if is_rule(heading) or heading.startswith(tuple(_TICK)) else self

    def under_line(self, line: str) -> "tuple[Lead, bool]":
        """The lead for the items under a line, and whether it says all that the line does, which is then no note."""
        if (labelled := self._under_label(line)) is not None:
            return labelled, len(line.split()) < 7
        if re.search(r"\binstead\W*$|^instead\b(?! of)", line, re.IGNORECASE):
            return Lead(context=self.context), False
        words = _MARK.sub("", line).rstrip(": ")
        if _NEGATIVE.search(_straight_quotes(words)):
            return Lead(stem=words, context=self.context), bool(_OPEN_ENDED.fullmatch(_words(line)))
        if (self.ban or self.stem) and self.apply_to_prose(words) != words:
            return Lead(stem=replace(self, context="").apply(words), context=self.context), True
        if _SAYS_NOTHING.fullmatch(_words(line)):
            return self, True
        if _CONDITION.match(words) or len(words.split()) <= 3:
            return replace(self, context=f"{self.context}, {words}" if self.context else words), True
        return self, False

    def _under_label(self, line: str) -> "Lead | None":
        """The lead under a plain label such as "Never", "Do" or "Avoid". None for any other line."""
        words = _words(line)
        if _BAN.fullmatch(words):
            return Lead("Never" if "never" in words.lower() else "Do not", context=self.context)
        if _DOS_AND_DONTS.search(words) or _ALLOWS.fullmatch(words):
            return Lead(context=self.context)
        if _AVOID.fullmatch(words) or (line[:1] in _CROSS and not words):
            return Lead("Avoid", context=self.context)
        return None


def is_rule(heading: str) -> bool:
    """Whether a heading such as "Never commit secrets" is a note in itself."""
    words = _words(heading)
    if _BAN.fullmatch(words) or _AVOID.fullmatch(words) or _OPEN_ENDED.fullmatch(words) or _DOS_AND_DONTS.search(words):
        return False
    return bool(re.match(rf"(?:{_NOT}|avoid|always \S+) \S", words, re.IGNORECASE)) and not heading.endswith(":")


def is_label(line: str) -> bool:
    """Whether a line only says "Never" or "Do", with or without a colon."""
    return len(line.split()) < 6 and not line.endswith(".") and Lead()._under_label(line) is not None


def _banned(ban: str, item: str) -> str:
    first = _first_word(item)
    if first.endswith("ing") and len(first) > 5 and first != "string":
        return f"Avoid {_lowered(item)}"
    if ban == "Avoid":
        if first in _VERBS:
            return f"Do not {_lowered(item)}"
        return f"Avoid: {item}"
    return _completed(ban, item)


def _completed(stem: str, item: str) -> str:
    """Joins with a colon, unless the stem ends in "not" or "never" and the item may start with a verb."""
    first = _first_word(item)
    verb = first in _VERBS or first in vocabulary.NOUN_VERBS
    plural = first.endswith("s") and not first.endswith("ss")
    may_be_verb = verb or (first.replace("-", "").isalpha() and not plural and first not in vocabulary.FUNCTION_WORDS)
    if may_be_verb and re.search(r"(?:\bnot|n't|\bnever)$", _straight_quotes(stem), re.IGNORECASE):
        return f"{stem} {_lowered(item)}"
    return f"{stem}: {item}"


def _first_word(item: str) -> str:
    """Empty for "Use of globals", where the first word only looks like a verb."""
    first, _, rest = item.partition(" ")
    return "" if rest.startswith("of ") else first.rstrip(",.").lower()


def _lowered(item: str) -> str:
    first = item.partition(" ")[0]
    return item[0].lower() + item[1:] if first[1:].islower() else item


def _straight_quotes(text: str) -> str:
    return text.replace("\u2019", "'")


def _words(line: str) -> str:
    """The line without numbering, emoji, a leading "IMPORTANT:" or a trailing remark in brackets."""
    line = re.sub(
        r"^[^\w`]*(?:\d+[.)] *)?(?:(?:important|critical|warning)\W+(?=\w))?", "", line[:500], flags=re.IGNORECASE
    )
    return re.sub(r"(?: \([^()]*\))?[^\w`\u0300-\u036f]*$", "", _straight_quotes(line))
