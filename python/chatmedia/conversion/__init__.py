"""Converts attachments until a model takes them. It is given limits, and knows no client. Nothing here is public."""

__all__: list[str] = []
