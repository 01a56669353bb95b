import pytest

from sayso.detect.quantities import find_quantities, in_one_spelling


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
    ("prior", "new", "spelled"),
    [
        ("It keeps 2 GB.", "It holds 2048 MB.", ("It keeps 2 GB.", "It holds 2 GB.")),
        ("It runs every 10 minutes.", "It runs hourly.", ("It runs every 10 minutes.", "It runs every 60 minutes.")),
        ("Wait 2 h.", "Wait 90 minutes.", ("Wait 120 minutes.", "Wait 90 minutes.")),
        ("It runs daily.", "It takes 24 hours.", ("It runs every 24 hours.", "It takes 24 hours.")),
        ("Use v2 on 8 Mb.", "Use v3 on 8 MB.", ("Use v2 on 8 Mb.", "Use v3 on 8 MB.")),
    ],
)
def test_amounts_are_put_in_one_unit(prior, new, spelled):
    assert in_one_spelling(prior, new) == spelled
