"""The six steps, from a dataset to a fitted PRN."""
