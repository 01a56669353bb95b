import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.detect import parts
from sayso.detect.explain import speaks_of_its_author
from sayso.detect.language import is_english


@pytest.mark.parametrize(
    "sentences",
    [
        ["Ask Dr. Rao, e.g. on Monday.", " Use v1.2.", " Rules:", "\n- no tabs", "\n2. No `eval`"],
        ["This line was wrapped by an editor at a column of about seventy\ncharacters.", " Über alles wacht Jan."],
        ["备份每晚运行。", "日志保留三十天！", "谁负责？"],  # noqa: RUF001
        ["port: 80", "\nhost: db"],
    ],
)
def test_sentences_end_at_stops_and_list_items_but_not_at_abbreviations(sentences):
    text = "".join(sentences)
    assert [text[start:end] for start, end in parts.sentences(text)] == [each.strip() for each in sentences]


@given(
    st.lists(st.sampled_from(["Go on. ", "word ", "x" * 90, "\n", "数据。", "é", "  ", "5. "]), max_size=300).map(
        "".join
    )
)
def test_the_parts_are_in_order_fit_the_model_and_hold_every_word(text):
    spans = parts.of(text)
    edges = [edge for span in spans for edge in span]
    assert edges == sorted(edges)
    assert sum(sum(map(str.isalnum, text[start:end])) for start, end in spans) == sum(map(str.isalnum, text))
    assert len(spans) == 1 or all(len(text[start:end].encode()) <= parts.MAX_PART_BYTES for start, end in spans)


@pytest.mark.parametrize(
    "text",
    [
        "生产数据库使用主从复制",
        "orders 服务不使用 PostgreSQL",
        "Резервные копии создаются каждую ночь",
        "Die Datenbank verwendet kein Postgres",
        "Les sauvegardes ne tournent jamais.",
        "Das Meeting ist am Montag.",
        "Ana vive en Madrid.",
        "El servidor de pagos usa Postgres.",
        "Varmuuskopiot tehdään joka yö.",
    ],
)
def test_other_languages_are_told_from_english(text):
    assert not is_english(text)


@pytest.mark.parametrize(
    "text",
    [
        "Use kubectl, kustomize, helmfile",
        "The team in 北京 owns search",
        "Ludwig van der Berg is on call",
        "The native language of Jean-François Déry is French.",
        "jenkins",
        "dev log level: debug",
        "gpu quota us-west",
        "12345",
        "🚀",
        "",
    ],
)
def test_jargon_keywords_and_foreign_names_are_english(text):
    assert is_english(text)


@pytest.mark.parametrize(
    ("text", "personal"),
    [
        ("I prefer tea.", True),
        ("My shift ends at six", True),
        ("Ich wohne in Bonn.", True),
        ("我喜欢茶", True),
        ("Disk I/O is slow on my-host.", False),
        ("We deploy from docs/me.", False),
    ],
)
def test_the_first_person(text, personal):
    assert speaks_of_its_author(text) is personal
