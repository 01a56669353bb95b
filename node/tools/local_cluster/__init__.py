"""`sayso cluster`: real nodes on this machine, to play with and to break."""
