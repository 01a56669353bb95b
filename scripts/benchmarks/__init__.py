"""The parts of scripts/bench. Each section of docs/performance.md is a module with `measure` and `render`."""
