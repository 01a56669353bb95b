from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st

from sayso.node.sim.charts import INK, Line, chart


def names(svg):
    return [title.text for title in ElementTree.fromstring(svg).findall(".//{*}path/{*}title")]


def test_names_stay_text_and_a_group_has_one_entry_in_the_legend():
    lines = [
        Line("<script>ana", [(0, 1), (1, 2)], INK, "honest"),
        Line("ben & co", [(0, 2), (1, 1)], INK, "<liar>"),
        Line("absent", [], INK, "honest"),
        Line("cy", [(0, 3), (1, 3)], INK, "honest"),
    ]
    svg = chart('"Trust" <b>', "seconds", lines)
    assert names(svg) == ["<script>ana", "cy", "ben & co"]
    texts = [text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")]
    assert texts[:3] == ['"Trust" <b>', "honest", "<liar>"]
    assert chart('"Trust" <b>', "seconds", lines) == svg


@given(st.lists(st.tuples(*[st.just(0) | st.floats(1e-6, 1e9)] * 2), min_size=1, max_size=3))
def test_any_range_can_be_drawn(points):
    assert names(chart("title", "x", [Line("one", points, INK)])) == ["one"]
