"""What an operator does to a data directory: back it up, restore, verify, rebuild and diagnose it."""
