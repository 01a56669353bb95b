"""A node among its peers: who it is, how it joins, and the links that carry its diffs."""
