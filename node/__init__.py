"""The running node. `node.py` is the way in, and `runtime.py` wires its parts together.

The doors are `api`, `cli`, `mcp` and `console`. Each calls `operations`, whose work is done in `memory`, `inquiry`,
`inbox` and `cluster`. `views.py` has the shapes that they all pass.
"""
