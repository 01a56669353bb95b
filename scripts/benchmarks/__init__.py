"""The parts of scripts/bench. Each section of docs/performance.md is a module with `measure` and `render`.

A section may also have `plot`, and `failures`, which lists what makes its run fail.
"""
