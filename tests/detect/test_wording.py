import pytest

from sayso.detect import counterclaims, passages
from sayso.detect.vetoes import Veto, veto
from sayso.detect.wording.claim import read
from sayso.detect.wording.quantities import find_quantities
from sayso.detect.wording.words import sentences
from tests.detect.helpers import REGRESSION


@pytest.mark.parametrize(
    ("one", "other", "equal"),
    [
        ("an hour", "60 minutes", True),
        ("half an hour", "1800s", True),
        ("daily", "24 h", True),
        ("twenty-five", "25", True),
        ("10k", "10,000", True),
        ("1 GiB", "1000 MB", True),
        ("a year", "12 months", True),
        ("12 am", "0:00", True),
        ("3rd of May 2027", "2027-05-03", True),
        ("1 GB", "1024 MB", True),
        ("1.5 TB", "1,500,000 MB", True),
        ("a year", "52 weeks", True),
        ("10 Mb", "10 megabits", True),
        ("2 GB", "1900 MB", False),
        ("1 GB", "1010 MB", False),
        ("a day", "1430 minutes", False),
        ("10 GB", "10 Gb", False),
        ("30 s", "30 min", False),
        ("100 ms", "101 ms", False),
        ("3.1", "3.10", False),
        ("-5", "5", False),
        ("5%", "5", False),
    ],
)
def test_amounts_are_compared_by_value(one, other, equal):
    ((_, _, left),), ((_, _, right),) = find_quantities(one), find_quantities(other)
    assert left.equals(right) == right.equals(left) == equal


@pytest.mark.parametrize("text", ["cache-01", "v2", "1.2.3", "10.0.0.1", "k8s", "someone"])
def test_digits_in_an_identifier_are_no_amount(text):
    assert list(find_quantities(text)) == []


@pytest.mark.parametrize(
    ("sentence", "subject"),
    [
        ("The orders service depends on the ledger.", "orders service"),
        ("Password reset links expire after an hour.", "password reset links"),
        ("In staging, the debug logs for the API are kept.", "debug logs api"),
        ("`src/` - the sources", "src/"),
        ("Release branches are cut weekly.", "release branches"),
        ("Release the lock before you return.", ""),
        ("Mark slow tests with a label.", ""),
        ("Never push to main.", ""),
    ],
)
def test_the_subject_ends_at_the_verb_and_an_instruction_has_none(sentence, subject):
    claim = read(sentence)
    assert " ".join(word.text for word in claim.phrase("subject")) == subject
    assert claim.instruction == (not subject)


@pytest.mark.parametrize(
    ("one", "other", "reason"),
    [
        ("Is the cache warm?", "The cache is not warm.", Veto.NO_CLAIM),
        ("The capital of Sudan is Khartoum.", "The capital of South Sudan is Juba.", Veto.OTHER_SUBJECT),
        ("Falcon was built in 2006.", "Falcon 9 was built in 2010.", Veto.OTHER_SUBJECT),
        ("Logging is on in staging.", "Logging is off in production.", Veto.OTHER_SCOPE),
        ("Set the read timeout to 5 s.", "Set the write timeout to 9 s.", Veto.OTHER_ATTRIBUTE),
        ("The wiki used to run on Apache.", "The wiki runs on Caddy.", Veto.OTHER_TIME),
        ("The CLI supports zsh.", "The CLI supports fish.", Veto.ANOTHER_VALUE),
        ("The worker runs Node 20.", "The worker runs Node 20.11.", Veto.MORE_PRECISE),
        ("The CLI supports only zsh.", "The CLI supports fish.", None),
        ("Data is stored in Dublin.", "Data is stored in Ohio.", None),
        ("Ana leads the team.", "Ben leads the team.", None),
        ("Three nurses cover the shift.", "Five nurses cover the shift.", None),
        ("The ratio is 2.", "The ratio is 2.5.", None),
    ],
)
def test_vetoes(one, other, reason):
    assert veto(read(one), read(other)) is reason


def test_a_veto_does_not_depend_on_the_order():
    for row in REGRESSION:
        one, other = read(row["prior"]), read(row["new"])
        assert veto(one, other) is veto(other, one), row


@pytest.mark.parametrize(
    ("sentence", "opposite"),
    [
        ("The cache is shared.", "The cache is not shared."),
        ("The cache isn't shared.", "The cache is shared."),
        ("Interns can't deploy.", "Interns can deploy."),
        ("Interns cannot deploy.", "Interns can deploy."),
        ("Billing uses Postgres", "Billing does not use Postgres"),
        ("Don't push to main.", "Push to main."),
        ("Before a release, run the tests.", "Before a release, do not run the tests."),
        ("Only large changes need tests.", "All changes need tests."),
    ],
)
def test_opposite(sentence, opposite):
    assert counterclaims.opposite(read(sentence)) == opposite


def test_amounts_are_put_in_the_other_notes_unit():
    other = read("It runs every 10 minutes and keeps 2 GB.")
    rewritten = counterclaims.with_units_of(read("It runs hourly and keeps 2048 MB."), other)
    assert rewritten.text == "It runs every 60 minutes and keeps 2 GB."


def test_sentences_end_at_stops_and_list_items_but_not_at_abbreviations():
    text = "Ask Dr. Rao, e.g. on Monday. Use v1.2. Rules:\n- no tabs\n2. no `eval`"
    assert sentences(text) == ["Ask Dr. Rao, e.g. on Monday.", "Use v1.2.", "Rules:", "no tabs", "no `eval`"]


def test_long_cells_are_compared_where_they_differ_with_pronouns_resolved():
    aligned = passages.align(
        "The relay is new. It listens on port 25. Lunch is at noon.", "The relay listens on port 9."
    )
    assert (aligned.pairs[0][0].text, aligned.pairs[0][1].text) == (
        "The relay listens on port 25.",
        "The relay listens on port 9.",
    )
    assert not aligned.in_step
