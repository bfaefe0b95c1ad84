"""The penalized additive model on a fixed basis."""
