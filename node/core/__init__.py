"""What a node does and when, with no I/O of its own. Start at `core.py`; `driver.py` lists its every effect."""
