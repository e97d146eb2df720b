"""The process in which the parsers of files run. It imports little of the package, so that it starts quickly.

PDFium, FFmpeg and anydoc cannot be interrupted or held to a limit on memory, a file can crash them, and PDFium is not
thread-safe. In a process of their own, none of that reaches the caller's program.
"""
