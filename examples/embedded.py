"""A node inside an ordinary program. Give it a lasting directory to keep what it learns."""

import tempfile

import sayso

with tempfile.TemporaryDirectory() as directory, sayso.Client.embed(directory) as memory:
    memory.add("Staging runs two replicas.", key="staging/replicas", value=2)
    memory.add("Staging runs three replicas.", key="staging/replicas", value=3)
    print(memory.lookup("staging/replicas").value)
    print(memory.check("Staging runs two replicas.").verdict)
