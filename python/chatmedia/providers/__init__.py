"""One adapter for each wire format, and what each model takes. Nothing here does I/O, and nothing is public."""

__all__: list[str] = []
