import pytest

from sayso.detect.inquiry.relevance import Relevance
from tests.support.standins import WordEmbedder

PLAIN_ANSWERS = [
    ("Which database does billing use?", "Billing uses Postgres."),
    ("Which database does billing use?", "Billing does not use Postgres."),
    ("Does billing use MySQL?", "Billing uses Postgres."),
    ("what port does the billing service listen on", "The billing service listens on port 80."),
    ("Is the billing service on port 90?", "The billing service listens on port 80."),
    ("Who owns search?", "Priya is the owner of search."),
    ("When is project-17 due?", "The deadline for project-17 is 15 July."),
    ("When do backups run?", "Backups never run."),
    ("How do I run the tests?", "Run the tests with `pytest -x`."),
    ("What queue does the ingest worker use?", "The ingest worker retries. Ask Omar first. Its queue is RabbitMQ."),
    ("计费服务使用什么数据库？", "计费服务使用Postgres。"),  # noqa: RUF001
    ("会議はいつ行われますか", "会議は毎週月曜日に行われます。"),
]
NEAR_MISSES = [
    ("What port does the search service listen on?", "The billing service listens on port 80."),
    ("Who owns billing?", "Billing uses Postgres."),
    ("billing port", "Billing uses Postgres."),
    ("When is project-17 due?", "project-18 is due on 30 June."),
    ("Does Elena lead project-17?", "Elena leads project-18."),
    ("How many disks does node 7 have?", "Node 9 has 7 disks."),
    ("Where does Alice's sister live?", "Alice lives in Lisbon."),
    ("What time is standup?", "Standup is held in the kitchen."),
    ("Are backups encrypted?", "Backups are kept for 35 days."),
    ("How do I bake bread?", "Billing uses Postgres."),
    ("搜索服务使用什么数据库", "计费服务使用Postgres数据库。"),
]


def answers(embedder, question, text):
    similarity = None if embedder is None else float(embedder.embed([question])[0] @ embedder.embed([text])[0])
    (verdict,) = Relevance(embedder).to_question(question, [text], [similarity])
    return verdict


@pytest.mark.parametrize(("question", "text"), PLAIN_ANSWERS + NEAR_MISSES)
def test_wording_alone_tells_an_answer_from_a_near_miss(question, text):
    assert answers(None, question, text) is ((question, text) in PLAIN_ANSWERS)


@pytest.mark.models
@pytest.mark.parametrize(("question", "text"), PLAIN_ANSWERS + NEAR_MISSES)
def test_the_embedder_tells_an_answer_from_a_near_miss(real_embedder, question, text):
    assert answers(real_embedder, question, text) is ((question, text) in PLAIN_ANSWERS)


@pytest.mark.models
@pytest.mark.parametrize(
    ("question", "text"),
    [("billing database", "Billing uses Postgres."), ("Does Dana have any pets?", "Dana has a dog named Biscuit.")],
)
def test_the_embedder_finds_answers_that_wording_cannot(real_embedder, question, text):
    assert answers(real_embedder, question, text)
    assert not answers(None, question, text)


@pytest.mark.models
def test_a_better_hit_does_not_push_out_a_weaker_answer(real_embedder):
    texts = ["Billing uses MySQL as its database.", "Billing does not use Postgres."]
    assert Relevance(real_embedder).to_question("Which database does billing use?", texts, [0.99, 0.57]) == [True, True]


def test_a_users_own_embedder_is_never_called_and_counts_only_when_it_is_sure():
    embedder = WordEmbedder()
    embedder.embed = None
    relevance = Relevance(embedder)
    texts = ["The gate opens to 1234.", "The gate opens to 1234.", "The door code is 1234.", "The door code is 1234."]
    assert relevance.to_question("What is the door code?", texts, [1.0, 0.6, 0.6, 0.0]) == [True, False, True, False]
    assert relevance.to_question("What is port-1?", ["port-2 is 80"], [1.0]) == [False]


@pytest.mark.parametrize("question", ["", "?", "is", "How", "what kind of", "Is it?", "'s 's", "吗", "a or " * 5000])
def test_a_question_about_nothing_has_no_answer(question):
    texts = ["", "...", "Billing uses Postgres.", "It is. " * 3000]
    assert Relevance(None).to_question(question, texts, [None] * 4) == [False] * 4


@pytest.mark.models
@pytest.mark.parametrize(
    ("text", "dealt_with"),
    [
        ("Added 32 GB of RAM to cache-01.", True),
        ("Added 32 GB of memory to cache-02.", False),
        ("The offsite will be in Porto.", False),
    ],
)
def test_a_resolution_deals_with_its_own_problem_only(real_embedder, text, dealt_with):
    problem = "cache-01 keeps running out of memory."
    one, other = real_embedder.embed([problem, text])
    assert (0 < Relevance(real_embedder).to_problem(problem, text, float(one @ other)) <= 1) is dealt_with


def test_under_another_embedder_a_resolution_needs_the_problems_words_too():
    relevance = Relevance(WordEmbedder())
    assert relevance.to_problem("The export times out.", "The export no longer times out.", 0.7) == 0.7
    assert relevance.to_problem("The export times out.", "The logo is blue.", 0.7) == 0
