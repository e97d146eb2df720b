import os
from pathlib import Path

import pytest

from chatmedia import FileStore

_SETTINGS = ("ANTHROPIC_", "OPENAI_", "GEMINI_", "GOOGLE_", "AWS_", "CHATMEDIA_")


@pytest.fixture(autouse=True)
def _isolated(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    """No test may reach the developer's own keys, proxies or store."""
    for name in list(os.environ):
        if name.upper().startswith(_SETTINGS) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("CHATMEDIA_STORE", str(tmp_path / "store"))


@pytest.fixture
def store(tmp_path: Path) -> FileStore:
    """The store that commands use by default."""
    return FileStore(tmp_path / "store", durable=False)


@pytest.fixture(scope="session")
def samples() -> Path:
    folder = Path(__file__).resolve().parents[2] / "shared" / "samples"
    if not folder.is_dir():
        pytest.skip(f"the sample files are not in {folder}")
    return folder
