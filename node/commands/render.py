"""Cells, disputes, ledgers and status as people read them. Each function takes the JSON that the API returns."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any

from click import echo

from sayso.node.commands.terminal import alarming, bold, counted, dim, plain, print_table, warn
from sayso.node.core.pace import catching_up

Json = dict[str, Any]

_CHECKS = {"pending": "not yet checked", "unreadable": "unchecked: the classifier cannot read it"}
_CAUSES = {
    "confirmed": "confirmed by {}",
    "contradicted": "contradicted by {}",
    "contrarian": "contradicted {}, and keeps contradicting others with no backing",
    "outbacked": "lost on backing to {}",
    "ruled_wrong": "ruled wrong against {}",
}
_FATES = {
    "named": "the one named",
    "earlier": "an earlier version",
    "copy": "a copy",
    "later": "stays: a later version",
    "not_yours": "stays: another author's",
    "other_node": "stays: another node's",
}
_EVENTS = {
    "supersede_proposed": "written, as a proposal to supersede {other}",
    "retract_proposed": "proposed to be retracted",
    "agreed": "found to agree with {other}",
    "contradicted": "reported as contradicted by {other}",
    "updated": "reported as updated by {other}",
    "report_backed": "the report against {other} backed",
    "report_doubted": "the report against {other} doubted",
    "nominated": "nominated with {other} ({detail})",
    "ruled": "ruled {detail}, with {other}",
    "linked": "linked: {detail} {other}",
    "unlinked": "unlinked: {detail} {other}",
    "promoted": "promoted to layer {detail}",
    "kept": "kept ({detail})",
    "no_longer_kept": "no longer kept ({detail})",
}


def short(an_id: str) -> str:
    return an_id[:8]


def score(value: float) -> str:
    return f"{value:.3f}".removesuffix("0")


def cell_alone(shown: Json) -> None:
    """Without the cells that it is at odds with."""
    facts = [f"{shown['author']} ({score(shown['trust'])})", shown["type"]]
    facts += [f"in {shown['namespace']}"] if shown["namespace"] != "default" else []
    facts += [f"said {_day(shown['said_at'])}"] if shown.get("said_at") else []
    facts += [f"layer {shown['layer']}"] if shown["layer"] else []
    facts += [f"backed by {', '.join(shown['backers'])}"] if shown["backers"] else []
    facts += [shown["status"]] if shown["status"] != "live" else []
    facts += ["outdated" + ": its key has a later write" * shown.get("key_taken", True)] * shown.get("outdated", False)
    facts += ["stale"] * shown["stale"] + ["without consent"] * (not shown["consent"])
    facts += [_CHECKS[shown["check"]]] if shown["check"] in _CHECKS else []
    echo(f"{bold(short(shown['id']))}  {_text(shown)}")
    echo(f"          {dim(', '.join(facts))}")


def cell(shown: Json, *, with_earlier: bool = False) -> None:
    """With the cells that dispute or outdate it. An author who contradicts itself does both, and that is shown once."""
    cell_alone(shown)
    unsettled = {each["id"]: each for each in shown["disputes"]}
    for each in shown.get("outdated_by", ()):
        _other_side("outdated by", each, disputed=bool(unsettled.pop(each["id"], None)))
    for each in shown.get("outdates", ()):
        if (disputed := bool(unsettled.pop(each["id"], None))) or with_earlier:
            _other_side("outdates", each, disputed=disputed)
    for each in unsettled.values():
        _other_side("disputed" if each["stage"] == "open" else "suspected", each, disputed=True)


def written(shown: Json) -> None:
    cell(shown, with_earlier=True)
    named = (each["other"]["id"] for each in (*shown["disputes"], *shown.get("outdates", ())))
    if shown["supersedes"] not in (None, *named):
        echo(f"          {dim('in place of ' + short(shown['supersedes']))}")


def _other_side(word: str, opposition: Json, *, disputed: bool) -> None:
    other, pair = opposition["other"], f"in {'dispute' if disputed else 'update'} {short(opposition['id'])}"
    word += f" ({opposition['kind']})" if disputed and opposition.get("kind") else ""
    echo(f"          {(alarming if disputed else bold)(f'{word}:')} {plain(other['text'])}")
    echo("          " + dim(f"  {short(other['id'])} by {other['author']}, {pair}"))


def cell_in_full(shown: Json) -> None:
    cell(shown, with_earlier=True)
    names = ("id", "written_at", "said_at", "confirmed_at", "expires_at", "salience", "key")
    fields = {name.replace("_", " "): shown.get(name) for name in names}
    fields |= {"tags": ", ".join(shown["tags"]) or None, "source": shown["source"], "supersedes": shown["supersedes"]}
    for name in ("value", "metadata"):
        fields[name] = None if shown[name] in (None, {}) else json.dumps(shown[name], ensure_ascii=False)
    print_table(("", ""), [row for row in fields.items() if row[1] is not None], indent=" " * 10)


def each_or(nothing: str, one: Callable[[Json], None]) -> Callable[[list[Json]], None]:
    def render(items: list[Json]) -> None:
        for item in items:
            one(item)
        if not items:
            echo(nothing)

    return render


def dispute(shown: Json) -> None:
    found = f"found by {shown['detector']} at confidence {shown['confidence']:.2f}" if shown["detector"] else None
    found = found and found + (f" and similarity {shown['similarity']:.2f}" if shown["similarity"] is not None else "")
    paying = f"{shown['paying']} pays" if shown["paying"] else "nobody pays"
    ruled = shown["stage"] in ("conflict", "replaces", "dismiss")
    stage = f"ruled {shown['stage']}" if ruled else shown["stage"]
    stage += f" ({shown['hint']})" if shown["hint"] not in (None, "contradicts") else ""
    effect = "the later outdates the earlier" if outdates(shown) else None
    facts = filter(None, [shown.get("kind"), shown["stage"] != "updated" and stage, effect, found, paying])
    echo(f"{bold('dispute ' + short(shown['id']))}  {dim(', '.join(facts))}")
    for label, name in (("earlier", "prior"), ("later  ", "new")):
        side = shown[name]
        backing = f", {counted(len(side['backers']), 'backer')}" if side["backers"] else ""
        backing += (
            f", {counted(others, 'more author')} of these words" if (others := shown.get(f"{name}_others")) else ""
        )
        backing += f", {side['status']}" if side["status"] != "live" else ""
        echo(f"  {dim(label)}  {_text(side)}")
        echo("           " + dim(f"{short(side['id'])} by {side['author']} ({score(side['trust'])}){backing}"))
        if sentence := shown.get(f"{name}_sentence"):
            echo(f"  {dim('     at')}  {plain(sentence)}")
    if shown["prior_words"] or shown["new_words"]:
        prior, new = (
            " ".join(shown[name][:12]) + " …" * (len(shown[name]) > 12) for name in ("prior_words", "new_words")
        )
        denier = {"prior": "  (the earlier denies)", "new": "  (the later denies)"}.get(shown["negated"], "")
        echo(f"  {dim('differs')}  {alarming(prior or '∅')} {dim('/')} {alarming(new or '∅')}{dim(denier)}")


def outdates(dispute: Json) -> bool:
    return any(each["id"] == dispute["id"] for each in dispute["prior"].get("outdated_by", ()))


def link(shown: Json) -> None:
    source, target = shown["source"], shown["target"]
    echo(f"{bold('link ' + short(shown['id']))}  {dim('by ' + shown['author'])}")
    echo(f"  {dim(short(source['id']))}  {_text(source)}")
    echo(f"            {bold(shown['verb'])}")
    echo(f"  {dim(short(target['id']))}  {_text(target)}")


def history(shown: Json) -> None:
    for version in shown["versions"]:
        echo(dim(f"{_time(version.get('said_at') or version['written_at'])} UTC"))
        cell(version)
    echo()
    rows = []
    for event in shown["events"]:
        other, template = short(event["other"] or ""), _EVENTS.get(event["what"], event["what"].replace("_", " "))
        what = template.format(other=other, detail=event["detail"])
        what += f", in place of {other}" if event["what"] == "written" and other else ""
        what += f": {event['reason']}" if event["reason"] else ""
        rows.append((_time(event["at"]), short(event["cell"]), event["by"], what))
    print_table(("time (UTC)", "cell", "by", "what"), rows)


def trust(authors: list[Json]) -> None:
    if authors:
        print_table(("author", "trust"), [(each["author"], _trust_of(each)) for each in authors])
    else:
        echo("Nobody has written anything yet.")


def ledger(shown: Json) -> None:
    echo(f"{bold(shown['author'])} has a trust of {_trust_of(shown)}, from a start of 0.50.")
    rows = []
    for entry in shown["entries"]:
        when, change = _time(entry.get("ruled_at") or entry["at"]), score(abs(entry["change"]))
        why = _CAUSES[entry["cause"]].format(entry["by"]) + (f": {entry['reason']}" if entry.get("reason") else "")
        why += f" (held back: {entry['limited_by'].replace('_', ' ')})" if entry["limited_by"] else ""
        sign = "-" if entry["change"] < 0 else "+"
        rows.append((when, sign + change, score(entry["score"]), short(entry["cell"] or ""), why))
    if rows:
        print_table(("time (UTC)", "change", "trust", "cell", "why"), rows)
    for each in shown.get("distrusts", ()):
        lost = "nothing that it signs counts" if each["author"] == shown["author"] else "its confirmations are left out"
        echo(f"{_time(each['at'])}  {plain(each['author'])} was distrusted, so {lost}.")


def forgotten(shown: Json, *, done: bool) -> None:
    reasons = f" and {counted(shown['reasons'], 'reason')}" if shown["reasons"] else ""
    echo(f"{'Erased' if done else 'This erases'} {counted(len(shown['erased']), 'cell')}{reasons}, on every node.")
    for each in (*shown["erased"], *shown["spared"]):
        echo(f"  {bold(short(each['id']))}  {dim(each['author'] + ', ' + _FATES[each['why']])}  {plain(each['text'])}")


def policy(values: Json) -> None:
    rows = [(key, ",".join(value) if isinstance(value, list) else value) for key, value in values.items()]
    print_table(("", ""), rows)


def status(shown: Json) -> None:
    admin = ", with the admin key" if shown["admin"] else ""
    echo(f"{bold(shown['node'])} in cluster {short(shown['cluster'])}{admin}")
    held = f"{counted(shown['cells'], 'cell')}, {counted(shown['diffs'], 'diff')}, state {shown['state_hash'][:16]}"
    in_cluster = shown["cluster_backlog"]
    nodes = [("this node", shown["checked"]), *((peer["name"], peer["checked"]) for peer in shown["peers"])]
    checkers = [f"{cells:,} by {name}" for name, cells in nodes if cells]
    rows = [
        ("holds", held),
        *([("catching up", catching_up(shown["diffs"], shown["behind"]))] if shown.get("behind") else []),
        ("backlog", f"{shown['backlog']:,}" + (f" here, {in_cluster:,} in the cluster" if shown["peers"] else "")),
        *([("checked", ", ".join(checkers))] if checkers else []),
        ("listens", f"{shown['listen']} for peers, {shown['api']} for the API"),
        *([("key", f"{shown['node']}:{short(shown['key'])}")] if shown.get("key") else []),
        ("embedder", shown["embedder"] or "off"),
        ("detector", shown["detector"] or "off"),
    ]
    rows += [(f"peer {peer['name']}", _connection(peer)) for peer in shown["peers"]]
    if not shown["peers"]:
        rows.append(("peers", "none yet: `sayso invite NAME` adds one" if shown["admin"] else "none yet"))
    rows += [(name, ", ".join(shown[name])) for name in ("removed", "distrusted") if shown[name]]
    rows += [
        ("private", f"{plain(each['namespace'])}, to {', '.join(each['nodes'])}") for each in shown.get("private", ())
    ]
    print_table(("", ""), rows, indent="  ")
    warn(*shown["warnings"])


def settled(shown: Json) -> None:
    linked = sum(peer["connected"] for peer in shown["peers"])
    peers = f"the same on {counted(linked, 'connected peer')}" if linked else "and no peer is connected"
    echo(f"Nothing in the backlog; {counted(shown['diffs'], 'diff')}, {peers}.")
    warn(*shown["warnings"])


def tokens(shown: list[Json]) -> None:
    rows = []
    for each in shown:
        access, namespaces = "reads" if each["read_only"] else "reads, writes", ", ".join(each["namespaces"]) or "all"
        rows.append((short(each["id"]), each["agent"], access, namespaces, each["created_at"][:10]))
    print_table(("id", "agent", "access", "namespaces", "created"), rows)


def _text(shown: Json) -> str:
    return plain(shown["text"]) or dim("(forgotten)")


def _trust_of(author: Json) -> str:
    return score(author["score"]) + (" (distrusted)" if author.get("distrusted") else "")


def _time(moment: str) -> str:
    return moment[:19].replace("T", " ")


def _day(moment: str) -> str:
    """In this machine's time zone, in which `--said-at` also reads a date."""
    return datetime.fromisoformat(moment).astimezone().date().isoformat()


def _connection(peer: Json) -> str:
    if peer["connected"]:
        differed = "" if peer["in_sync"] else ", differed at its last heartbeat"
        return "connected" + (", shares checks" if peer["shares_checks"] else "") + differed
    return "not connected" + (f": {peer['problem']}" if peer["problem"] else "")
