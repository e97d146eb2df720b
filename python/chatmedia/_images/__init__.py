"""Converts and shrinks images until a model takes them."""

from ._fitting import fit, fit_together

__all__ = ["fit", "fit_together"]
