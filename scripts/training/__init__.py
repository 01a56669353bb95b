"""What `scripts/train.py` rebuilds the adapters with."""
