"""Converts and cleans PDFs, and extracts the content of office files, mail and text."""
