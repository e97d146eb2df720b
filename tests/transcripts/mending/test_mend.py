"""`mend` from Python."""

import io
import shutil
import tempfile

import pytest

from chatmedia.transcripts import mend
from support import png
from support.stuck_logs import Session, image

MODEL = "anthropic:claude-sonnet-5-6"
STUCK = bytes(Session().user(image(png(1)[:1500])).reply().user(image(png(2))))


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log").write_bytes(STUCK)
    return tmp_path / "log"


def test_without_an_output_it_only_reports(log):
    report = mend(log, MODEL)
    assert [(each.line, each.fault, each.remedy) for each in report.findings] == [(1, "damaged", "note")]
    assert (report.ok, report.output, report.attachments) == (False, None, 2)


def test_the_copy_is_sound_and_the_progress_reaches_its_total(store, tmp_path):
    steps, copy = [], tmp_path / "copy"
    source = io.BytesIO(store.pack(STUCK))
    report = mend(source, MODEL, copy, store=store, progress=lambda *step: steps.append(step))
    assert (report.ok, report.output, steps[-1]) == (True, copy, (2000, 2000))
    assert mend(copy, MODEL).findings == ()


def test_a_packed_log_is_not_unpacked_into_a_plain_file(store, tmp_path, monkeypatch):
    packed = store.pack(STUCK)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    report = mend(io.BytesIO(packed), MODEL, store=store)
    assert (packed != STUCK, report.attachments, len(report.findings)) == (True, 2, 1)


def test_a_store_is_opened_only_if_it_is_needed(log):
    assert mend(log, MODEL, store=lambda: pytest.fail("a plain log needs no store")).findings


def test_neither_the_log_nor_another_file_is_replaced(log, tmp_path):
    (other := tmp_path / "other").write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        mend(log, MODEL, other)
    with log.open("rb") as file, pytest.raises(shutil.SameFileError):
        mend(file, MODEL, log, overwrite=True)
    assert (log.read_bytes(), other.read_text()) == (STUCK, "mine")
