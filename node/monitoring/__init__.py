"""What a node says of itself: its status, its metrics and its log."""
