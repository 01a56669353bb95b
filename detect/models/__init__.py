"""The built-in embedder and classifiers, and what runs them. `detect/loading.py` chooses among them."""
