"""Two agents disagree, a third asks, and then the fact changes. Run a node first, with `sayso serve`."""

import sayso

NAMESPACE = "examples/client"

ana, ben, cy = (sayso.Client(agent=name) for name in ("ana", "ben", "cy"))

ana.add("The upload limit is 50 MB.", namespace=NAMESPACE, tags=["limits"])
written = ben.add("The upload limit is 200 MB.", namespace=NAMESPACE, wait=True)
for dispute in written.disputes:
    print(f"{dispute.other.author} says otherwise: {dispute.other.text}")

answer = cy.ask("What is the upload limit?", namespace=NAMESPACE)
print(answer.outcome, [cell.text for cell in answer.cells])

# A client with no agent is the node's owner, who is a judge.
owner = sayso.Client()
for dispute in owner.conflicts(namespace=NAMESPACE):
    owner.resolve(dispute.id, "replaces", reason="Raised in March")

answer = cy.ask("What is the upload limit?", namespace=NAMESPACE)
print(answer.outcome, [cell.text for cell in answer.cells])

# A note that reports a change needs no judge.
ana.add("The upload limit has been raised to 500 MB.", namespace=NAMESPACE, wait=True)
answer = cy.ask("What is the upload limit?", namespace=NAMESPACE)
print(answer.outcome, [cell.text for cell in answer.cells], "earlier:", [cell.text for cell in answer.earlier])
