"""Two LangGraph agents share one memory, and find out that they disagree. No LLM is needed.

Start a node with `sayso serve`, then run this file. SAYSO_DIR or SAYSO_URL names another node.
"""

from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime

from sayso import Client
from sayso.langgraph import SaysoStore, cell_of

NAMESPACE = ("examples", "langgraph")


class State(TypedDict, total=False):
    findings: dict[str, str]
    question: str
    report: list[str]


def remember(state: State, runtime: Runtime) -> State:
    assert runtime.store
    for key, text in state.get("findings", {}).items():
        runtime.store.put(NAMESPACE, key, {"text": text})
    return {}


def recall(state: State, runtime: Runtime) -> State:
    assert runtime.store
    report = []
    for item in runtime.store.search(NAMESPACE, query=state["question"], limit=2):
        report.append(item.value["text"])
        if cell := cell_of(item):
            report.append(f"  says {cell.author}, whose trust is {cell.trust:.2f}")
            report += [f"  disputed by {each.other.author}: {each.other.text}" for each in cell.disputes]
            report += [f"  outdated by {each.other.author}: {each.other.text}" for each in cell.outdated_by]
    return {"report": report}


builder = StateGraph(State).add_sequence([remember, recall]).add_edge(START, "remember")
planner = builder.compile(store=SaysoStore(agent="planner"))
auditor = builder.compile(store=SaysoStore(agent="auditor"))

question = "Do backups run nightly?"
planner.invoke({"findings": {"backups": "Backups run nightly.", "owner": "Priya owns billing."}, "question": question})
auditor.invoke({"findings": {"audit": "Backups never run nightly."}, "question": question})

# A write never waits for the contradiction check, so give the node time to finish it.
with Client() as client:
    client.wait()

print(*planner.invoke({"question": question})["report"], sep="\n")
