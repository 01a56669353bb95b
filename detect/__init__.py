"""Finding contradictions: similarity proposes a pair, and a classifier judges it. `detector.py` is the way in."""
