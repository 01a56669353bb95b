"""What `ask` and `check` share: the cells that may bear on a question, and what the models make of them."""
