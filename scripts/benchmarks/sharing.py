"""What six real nodes spend on checking some notes, beside one node on the same notes."""

import json
import time
import urllib.request
import zlib
from functools import partial
from itertools import product
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from benchmarks import machine, repeats, served
from benchmarks.tables import table
from breaking.nodes import Node
from run import ROOT
from sayso.detect.language import is_english

NODES = 6
STORIES = ("clinic", "freight")
WAYS = ("One import", "Each agent on its own node")
NOTES_A_SECOND = 10
WARM_UP = ("The kettle is in the kitchen.", "The kettle is not in the kitchen.")


def measure(work: Path, *, quick: bool) -> dict:
    rounds, most = (1, 60) if quick else (repeats.RUNS, None)
    stories = (ROOT / "training" / "blind" / "stories" / name / "notes.jsonl" for name in STORIES)
    notes = [json.loads(line) for file in stories for line in file.read_text("utf-8").splitlines()]
    notes = [note for note in notes if is_english(note["text"])][:most]  # Or each node would load 1 GB more.
    measures = {f"{way} {size}": partial(_run, work, notes, way, size) for way, size in product(WAYS, (1, NODES))}
    return {"notes": len(notes), "runs": repeats.interleave(measures, rounds)}


def _run(work: Path, notes: list[dict], way: str, size: int, at: int) -> dict:
    with served.cluster(work) as cluster:
        nodes = [served.add(cluster) for _ in range(size)]
        cluster.link_up()
        for node, text in product(nodes, WARM_UP):  # What is loaded at the first check is no part of the cost.
            node.call("add", text=f"{text} ({node.name})", namespace=f"warm-up/{node.name}", wait=True)
        _settle(nodes)
        before = _spent(nodes)
        drafts = [
            {"agent": note["author"]} | {key: note[key] for key in ("text", "namespace", "type")} for note in notes
        ]
        if way == WAYS[0]:
            nodes[0].call("add_many", drafts=drafts)
        else:
            start = time.monotonic()
            for number, draft in enumerate(drafts):
                time.sleep(max(0.0, start + number / NOTES_A_SECOND - time.monotonic()))
                nodes[zlib.crc32(draft["agent"].encode()) % size].call("add", **draft)
        _settle(nodes)
        spent = {name: figure - before[name] for name, figure in _spent(nodes).items()}
        cells = {id_: cell for id_, cell in nodes[-1].cells().items() if not cell["namespace"].startswith("warm-up")}
        pairs = (
            (cell, cells[other["other"]["id"]])
            for cell in cells.values()
            for other in cell["disputes"] + cell["outdated_by"]
        )
        return spent | {"found": sorted({tuple(sorted(cell["text"] for cell in pair)) for pair in pairs})}


def _settle(nodes: list[Node]) -> None:
    while len({node.call("wait", timeout=served.PATIENCE_S)["state_hash"] for node in nodes}) > 1:
        pass


def _spent(nodes: list[Node]) -> dict[str, float]:
    return {
        "cpu_s": machine.cpu_s(*(node.process.pid for node in nodes)),
        "calls": sum(map(_calls, nodes)),
        "diffs": nodes[0].call("status")["diffs"],
    }


def _calls(node: Node) -> float:
    api = node.remote.locate()
    request = urllib.request.Request(f"http://{api!r}/metrics", headers={"Authorization": f"Bearer {api.token}"})
    with urllib.request.urlopen(request) as reply:
        families = {each.name: each for each in text_string_to_metric_families(reply.read().decode())}
    return families["sayso_candidates_considered"].samples[0].value


def render(result: dict) -> str:
    def column(way: str) -> list[str]:
        one, many = (result["runs"][f"{way} {size}"] for size in (1, NODES))
        found = [[set(map(tuple, run["found"])) for run in runs] for runs in zip(one, many, strict=True)]
        return [
            *(
                repeats.ratio(repeats.figures(many, name), repeats.figures(one, name))
                for name in ("calls", "cpu_s", "diffs")
            ),
            repeats.spread([len(alone) for alone, _ in found]),
            repeats.spread([len(alone - together) for alone, together in found]),
            repeats.spread([len(together - alone) for alone, together in found]),
        ]

    rows = ("Classifier calls", "CPU", "Diffs", "Pairs that one node finds", "Of those, missed", "Others found")
    heading = [f"{NODES} nodes against one, on {result['notes']} notes", *WAYS]
    return table(heading, map(list, zip(rows, *map(column, WAYS), strict=True)))
