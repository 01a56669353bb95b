"""Judgements other than contradiction: whether a note answers a question, supports a claim or is of interest."""
