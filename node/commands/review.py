"""`sayso review`: the queue, one item at a time."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import click
from click import echo

from sayso.node.commands import options, render
from sayso.node.commands.render import Json, short
from sayso.node.commands.terminal import bold, counted, dim, plain, warn
from sayso.node.doors.client.remote import Remote
from sayso.store.errors import Invalid, NotFound, Refused

_HINTS = {
    "contradicts": "The model reads these as a contradiction.",
    "conflicts-with": "{by} says that these conflict.",
    "doubtful": "The model is unsure whether these contradict.",
    "supersede": "{by} proposes that {cell} be superseded.",
    "retract": "{by} proposes that {cell} be retracted.",
    "inherited": "{cell} depends on a cell that the other contradicts or replaces.",
    "answers": "The problem {cell} may already be answered by the other, says {by}.",
    "duplicate": "The model reads these as duplicates.",
}
_HELD_UPDATE = "The later reports a change, but does not outdate the earlier without a ruling."
_EMPTY = "Nothing awaits review. `sayso scan` looks for more."
_Call = Callable[[], Any]


@dataclass(frozen=True)
class _Action:
    label: str
    act: _Call
    undo: Callable[[Any], Any] | None  # It is given what `act` returned.


@click.command(cls=options.NodeCommand)
@options.scope_option
@click.option("--list", "only_list", is_flag=True, help="Print the queue, and ask nothing. So does --json.")
@click.option("--limit", type=click.IntRange(1), help="How many to list: 100 by default, or all with --json.")
@options.agent_option
def review(namespace: str | None, only_list: bool, limit: int | None, agent: str | None) -> None:
    """Step through disputes and proposals, and rule on each.

    The likeliest contradictions come first. An update is here only if someone objected to it, or it needs a ruling.
    """
    if only_list or options.wants_json():
        options.show(options.call("review", namespace=namespace, limit=options.limit_or_all(limit)), _print_all)
    else:
        _Reviewer(options.node(), namespace, agent).run()


class _Reviewer:
    def __init__(self, node: Remote, namespace: str | None, agent: str | None) -> None:
        self._queue = partial(node.call, "review", namespace=namespace)
        self._call = partial(node.call, agent=agent)
        self._skipped: set[str] = set()
        self._settled: list[_Call | None] = []  # How to undo each.

    def run(self) -> None:
        """The queue is read afresh each time, since one ruling can close other disputes, or raise inherited ones."""
        while True:
            queue = self._queue(limit=len(self._skipped) + 1)
            item = next((each for each in queue["items"] if each["id"] not in self._skipped), None)
            if item is None or not self._decide(item, queue["total"]):
                break
        echo(f"{len(self._settled):,} settled, {queue['total']:,} left." if self._settled or queue["total"] else _EMPTY)
        _print_hint_accuracy(queue)

    def _decide(self, item: Json, total: int) -> bool:
        """Returns False once the user quits."""
        echo(dim(f"{counted(total, 'item')} in the queue"))
        _print_item(item)
        actions = self._actions(item)
        can_undo = bool(self._settled and self._settled[-1])
        labels = {key: action.label for key, action in actions.items()} | {"s": "skip"}
        labels |= {"u": "undo the last"} if can_undo else {}
        for key, label in (labels | {"q": "quit"}).items():
            echo(f"  {bold(key)}  {plain(label)}")
        key = _read_key([*labels, "q"])
        echo()
        try:
            if key == "s":
                self._skipped.add(item["id"])
            elif key == "u" and (undo := self._settled.pop()):
                undo()
            elif action := actions.get(key):
                done = action.act()
                self._settled.append(partial(action.undo, done) if action.undo else None)
        except (Invalid, NotFound, Refused) as error:  # Another judge may have got there first.
            warn(error)
            self._skipped.add(item["id"])
        return key != "q"

    def _actions(self, item: Json) -> dict[str, _Action]:
        call, dispute, seen = self._call, item["dispute"], item.get("state")
        if dispute is None:
            decline = partial(call, "keep", finding="retraction", finding_id=item["id"])
            return {
                "y": _Action("retract it, for good", partial(call, "retract", cell_id=item["id"], seen=seen), None),
                "k": _Action("keep it", partial(decline, seen=seen), lambda _: decline(undo=True)),
            }

        def ruling(label: str, verdict: str, wrong: str | None = None) -> _Action:
            rule = partial(call, "resolve", dispute_id=item["id"])
            return _Action(
                label,
                partial(rule, verdict=verdict, wrong=wrong, overriding="", seen=seen),
                lambda made: rule(verdict="reopen", overriding=made["ruling"]),
            )

        sides = {dispute["prior"]["id"]: "earlier", dispute["new"]["id"]: "later"}
        actions = {}
        if item["hint"] == "answers":
            (answer,) = sides.keys() - {item["cell"]["id"]}
            link = partial(call, "link", source=answer, verb="answers", target=item["cell"]["id"], seen=seen)
            actions["a"] = _Action("link it as the answer", link, lambda made: call("unlink", link_id=made["id"]))
        for verdict, keys, label in (("conflict", "cC", "is wrong"), ("replaces", "rR", "is archived")):
            in_order = sorted(sides, key=lambda cell_id: cell_id != item["against"][verdict])
            for key, cell_id in zip(keys, in_order, strict=True):
                costs = item.get("costs", {}).get(cell_id, ()) if verdict == "conflict" else ()
                named = costs if len(costs) <= 5 else costs[:3]
                paying = "".join(f", {each['author']} pays {render.score(each['amount'])}" for each in named)
                paying += f", and so do {len(costs) - len(named):,} more authors" * (len(costs) > len(named))
                actions[key] = ruling(f"{verdict}: the {sides[cell_id]} {label}{paying}", verdict, cell_id)
        return actions | {"d": ruling("dismiss: both stand", "dismiss")}


def _read_key(keys: list[str]) -> str:
    while True:
        echo("> ", nl=False)
        line = sys.stdin.readline() if sys.stdin else ""
        if not line or line.strip() in keys:
            return line.strip() or "q"
        echo(f"Type one of {', '.join(keys)}, and then Enter.")


def _print_all(queue: Json) -> None:
    for item in queue["items"]:
        _print_item(item)
        echo()
    shown, total = len(queue["items"]), queue["total"]
    part = f", of which {shown} are shown" if shown < total else ""
    echo(f"{counted(total, 'item')}{part}." if total else _EMPTY)
    _print_hint_accuracy(queue)


def _print_item(item: Json) -> None:
    dispute = item["dispute"]
    held = item["hint"] == "contradicts" and dispute.get("kind") == "update" and not render.outdates(dispute)
    heading = _HELD_UPDATE if held else _HINTS[item["hint"]]
    echo(bold(heading.format(by=item["raised_by"], cell=short(item["cell"]["id"]))))
    if dispute:
        render.dispute(dispute)
    else:
        render.cell(item["cell"])
    rows = [("reason", item["reason"]), ("linked", ", ".join(item["links"]))]
    rows += [("through", f"{short(each['id'])}  {each['text']}") for each in filter(None, [item["through"]])]
    rows += [("affects", f"{short(each['id'])}  {each['text']}") for each in item["dependents"]]
    for label, text in rows:
        if text:
            echo(f"  {dim(label.ljust(7))}  {plain(text)}")


def _print_hint_accuracy(queue: Json) -> None:
    for each in queue["hints"]:
        rulings, share = counted(each["ruled"], "ruling"), each["matched"] / each["ruled"]
        echo(dim(f"The hint `{each['hint']}` matched {each['matched']:,} of {rulings} ({share:.0%})."))
