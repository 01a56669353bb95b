"""The tasks that a running node keeps going under trio."""
