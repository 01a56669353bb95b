import pytest

from sayso.detect import loading, relevance
from sayso.detect.relevance import ReaderByLanguage, Wording
from sayso.detect.settings import ContradictionSettings
from sayso.store.errors import Unavailable
from tests.support.standins import NegationClassifier, WordEmbedder

IN_ITS_WORDS = [
    ("Which database does billing use?", "Billing uses Postgres."),
    ("Which database does billing use?", "Billing does not use Postgres."),
    ("what port does the billing service listen on", "The billing service listens on port 80."),
    ("When do backups run?", "Backups never run."),
    ("How do I run the tests?", "Run the tests with `pytest -x`."),
]
IN_OTHER_WORDS = [
    ("Does billing use MySQL?", "Billing uses Postgres."),
    ("Who owns search?", "Priya is the owner of search."),
    ("When is project-17 due?", "The deadline for project-17 is 15 July."),
    ("Does Dana have any pets?", "Dana has a dog named Biscuit."),
    ("billing database", "Billing uses Postgres."),
]
NEAR_MISSES = [
    ("What port does the search service listen on?", "The billing service listens on port 80."),
    ("Who owns billing?", "Billing uses Postgres."),
    ("When is project-17 due?", "project-18 is due on 30 June."),
    ("Does Elena lead project-17?", "Elena leads project-18."),
    ("Where does Alice's sister live?", "Alice lives in Lisbon."),
    ("What time is standup?", "Standup is held in the kitchen."),
    ("Are backups encrypted?", "Backups are kept for 35 days."),
    ("How tall is Luis?", "Luis is 41 years old."),
]


@pytest.fixture(scope="module")
def reader():
    return loading.load_reading("on", ContradictionSettings(), None, None)


@pytest.mark.parametrize(("question", "text"), IN_ITS_WORDS + NEAR_MISSES)
def test_wording_alone_tells_an_answer_from_a_near_miss(question, text):
    assert Wording().answers(question, text) == ((question, text) in IN_ITS_WORDS)


@pytest.mark.parametrize("question", ["", "?", "is", "How", "what kind of", "Is it?", "'s 's", "吗", "a or " * 5000])
def test_a_question_about_nothing_has_no_answer(question):
    assert [Wording().answers(question, text) for text in ("", "Billing uses Postgres.", "It is. " * 3000)] == [0] * 3


@pytest.mark.models
@pytest.mark.parametrize(("question", "text"), IN_ITS_WORDS + IN_OTHER_WORDS + NEAR_MISSES)
def test_the_reader_tells_an_answer_from_a_near_miss(reader, question, text):
    assert (reader.answers(question, text) >= relevance.ANSWERS) == ((question, text) not in NEAR_MISSES)


@pytest.mark.models
@pytest.mark.parametrize(
    ("text", "dealt_with"), [("Added 32 GB of RAM to cache-01.", True), ("Added 32 GB of memory to cache-02.", False)]
)
def test_a_resolution_deals_with_its_own_problem_only(reader, text, dealt_with):
    assert (reader.answers("cache-01 keeps running out of memory.", text) >= relevance.ANSWERS) == dealt_with


def test_a_long_note_is_read_by_the_parts_that_bear_on_the_question():
    text = "Runbook for the ingest worker. " + "Nothing much happens here. " * 30 + "Its queue is RabbitMQ."
    passage = relevance.passage(text, None, "Which queue does it read?", None)
    assert (passage.startswith("Runbook"), "RabbitMQ" in passage, len(passage) < 200) == (True, True, True)


def test_the_reader_is_not_loaded_beside_a_user_s_own_models():
    assert type(loading.load_reading("auto", ContradictionSettings(), WordEmbedder(), NegationClassifier())) is Wording


def test_a_reader_that_cannot_be_had_is_tried_once_and_the_answer_says_so():
    tries = []

    def load():
        tries.append(1)
        raise Unavailable("The hub is down.")

    reading = ReaderByLanguage(load, load)
    assert [reading.answers(*pair) for pair in (IN_ITS_WORDS[0], NEAR_MISSES[0])] == [1, 0]
    assert (len(tries), "wording alone. The hub is down." in reading.warnings[0]) == (1, True)
