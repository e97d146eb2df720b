"""Matches paths within a tool's folder against its patterns."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Literal, TypeAlias

from ._tools import IGNORED, Tool

FileKind: TypeAlias = Literal["log", "shared", "database"]


class Patterns:
    def __init__(self, tool: Tool) -> None:
        logs = [*tool.logs, *(f"{each}.zst" for each in tool.logs if tool.compresses)]
        self._kinds: dict[FileKind, re.Pattern[str]] = {
            "log": _compiled(logs),
            "shared": _compiled(tool.shared),
            "database": _compiled(tool.databases),
        }
        self._ignored = _compiled(IGNORED)
        split = [each.split("/") for each in (*tool.logs, *tool.shared, *tool.databases)]
        self._folders = _compiled(
            "/".join(parts[:end]) + "/" for parts in split for end in range(1, len(parts))
        )

    def kind_of(self, path: str) -> FileKind | None:
        for kind, pattern in self._kinds.items():
            if pattern.fullmatch(path):
                return None if self._ignored.fullmatch(path.rpartition("/")[2]) else kind
        return None

    def leads_to_logs(self, folder: str) -> bool:
        return bool(self._folders.fullmatch(f"{folder}/"))


@cache
def patterns_of(tool: Tool) -> Patterns:
    return Patterns(tool)


def _compiled(patterns: Iterable[str]) -> re.Pattern[str]:
    escaped = sorted({re.escape(each) for each in patterns})
    return re.compile("|".join(escaped).replace(r"\*\*/", "(?:[^/]+/)*").replace(r"\*", "[^/]*") or "(?!)")
