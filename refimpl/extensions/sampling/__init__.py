"""Weighted training rows as arrays."""
