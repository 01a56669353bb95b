"""`sayso eval`: measuring the detector on labelled files."""
