"""The benchmark's baseline: moving media out of a transcript with the standard library alone."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any


def sources(node: Any, kind: str) -> Iterator[dict[str, str]]:
    """Yields each object whose "type" is `kind`."""
    if isinstance(node, dict):
        if node.get("type") == kind:
            yield node
            return
        node = node.values()
    for child in node:
        if isinstance(child, (dict, list)):
            yield from sources(child, kind)


def pack(data: bytes, store: Path) -> bytes:
    store.mkdir(exist_ok=True)
    document = json.loads(data)
    for source in sources(document, "base64"):
        content = b64decode(source["data"])
        digest = sha256(content).hexdigest()
        path = store / digest
        if not path.exists():
            path.write_bytes(content)
        source.update(type="stored", data=digest)
    return _dumps(document)


def unpack(data: bytes, store: Path) -> bytes:
    document = json.loads(data)
    for source in sources(document, "stored"):
        content = (store / source["data"]).read_bytes()
        if sha256(content).hexdigest() != source["data"]:
            raise ValueError(f"blob {source['data']} is damaged")
        source.update(type="base64", data=b64encode(content).decode())
    return _dumps(document)


def _dumps(document: object) -> bytes:
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()
