"""What is done to one node's copy of the memory, in one transaction or one snapshot. The simulator runs it too."""
