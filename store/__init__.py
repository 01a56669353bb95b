"""Diffs, their codec and signatures, the LMDB tables and the search indexes."""
