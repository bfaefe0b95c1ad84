"""The model file: versioned JSON that mirrors the fitted dataclasses."""
