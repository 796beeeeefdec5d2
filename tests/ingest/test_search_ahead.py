import gzip
import os
import random
import subprocess
import sys

import pytest

from logtriage._limits import MIB, SAMPLE_BYTES
from logtriage.analysis.options import Options
from logtriage.analysis.pipeline import triage_chunks
from logtriage.cli import _reading
from logtriage.ingest import search_ahead
from logtriage.ingest.prefilter import build_prefilter
from logtriage.ingest.sources import open_log
from logtriage.ingest.window import RANGE_BYTES, Window
from logtriage.rules.catalogue import load_catalogue
from tests.helpers import LOGS

pytestmark = pytest.mark.skipif(os.name != "posix", reason="only POSIX starts the process")
LITERALS = (b"needle", b"a much longer needle", b"le n")


@pytest.fixture
def processes(monkeypatch):
    """Those that were started. Each has ended before the reading starts, so that a test sees all that it found."""
    started, start = [], search_ahead._start_process

    def start_and_wait(*task):
        started.append(start(*task))
        started[-1].wait(60)
        return started[-1]

    monkeypatch.setattr(search_ahead, "_start_process", start_and_wait)
    monkeypatch.setattr(search_ahead, "_HEAD_START", 100_000)
    return started


def haystack(size):
    rng, data = random.Random(0), bytearray(b"." * size)
    edges = [100_000 + step * RANGE_BYTES - rng.randrange(22) for step in range(size // RANGE_BYTES)]
    for offset in edges + rng.sample(range(size - 30), 500):
        data[offset : offset + 27] = b"a much longer needle needle"
    return bytes(data)


def search_all(path, data, monkeypatch):
    """What is found, and how many bytes the reader had to search itself."""
    prefilter, window, own = build_prefilter(LITERALS), Window(None), []
    starts = prefilter.starts
    with monkeypatch.context() as patch:
        patch.setattr(prefilter, "starts", lambda text, *span: own.append(span[1] - span[0]) or starts(text, *span))
        with search_ahead.search_ahead(str(path), data[:SAMPLE_BYTES], window, LITERALS) as search:
            chunks = (data[start : start + MIB] for start in range(0, len(data), MIB))
            found = [window.base + offset for span in window.slide(chunks) for offset in search(window.data, *span)]
    assert found == starts(data, 0, len(data))
    return sum(own)


def test_the_process_finds_what_the_reader_would(tmp_path, processes, monkeypatch):
    data = haystack(9 * MIB)
    (tmp_path / "a.log").write_bytes(data)
    assert search_all(tmp_path / "a.log", data, monkeypatch) < 2 * MIB
    assert [process.returncode for process in processes] == [0]


def test_the_process_stops_at_a_flood(tmp_path, processes, monkeypatch):
    data = haystack(5 * MIB) + b"needle".ljust(200) * 25_000 + haystack(5 * MIB)
    (tmp_path / "a.log").write_bytes(data)
    assert len(data) - 5 * MIB < search_all(tmp_path / "a.log", data, monkeypatch) < len(data) - 3 * MIB


@pytest.mark.parametrize("python", ["/bin/false", "/no/such/python"])
def test_a_process_that_fails_changes_nothing(tmp_path, processes, monkeypatch, python):
    data = haystack(5 * MIB)
    (tmp_path / "a.log").write_bytes(data)
    monkeypatch.setattr(sys, "executable", python)
    assert search_all(tmp_path / "a.log", data, monkeypatch) == len(data)


def test_the_process_is_stopped_with_the_reading(tmp_path, monkeypatch):
    (tmp_path / "a.log").write_bytes(b"needle")
    sleeper = subprocess.Popen(["sleep", "600"])
    monkeypatch.setattr(search_ahead, "_start_process", lambda *_: sleeper)
    with pytest.raises(KeyboardInterrupt), search_ahead.search_ahead(tmp_path / "a.log", b"", Window(None), LITERALS):
        raise KeyboardInterrupt
    assert sleeper.wait(60) == -9


@pytest.mark.parametrize(
    ("save", "is_helped"),
    [
        (lambda text: text.encode() + "é".encode("cp1252"), True),
        (lambda text: text.encode("utf-8-sig"), False),
        (lambda text: text.encode("utf-16"), False),
        (lambda text: ("café\n" + text).encode("cp1252", "replace"), False),
        (lambda text: ("“quoted”\n" + text).encode(), False),
        (lambda text: gzip.compress(text.encode(), 1), False),
    ],
)
def test_only_a_file_that_is_read_as_it_lies_is_searched_ahead(tmp_path, processes, save, is_helped):
    bars = "".join(f"\r{step}/9000 [==>....] - ETA: 3s - loss: 0.5".ljust(200) for step in range(5000)) + "\n"
    path = tmp_path / "a.log"
    path.write_bytes(save("".join(bars + log.read_text() for log in LOGS[:5])))

    def report(large_file):
        with open_log(path) as (chunks, source):
            return triage_chunks(chunks, load_catalogue(), source, Options(large_file=large_file))

    assert report(str(path)) == report(None)
    assert len(processes) == is_helped


def test_a_second_process_takes_a_large_file_and_a_second_core(tmp_path, monkeypatch):
    large, small = tmp_path / "large.log", tmp_path / "small.log"
    small.write_text("Killed\n")
    with large.open("wb") as file:
        file.truncate(200 * MIB)
    monkeypatch.setattr(_reading, "usable_cores", lambda: 2)
    assert [_reading.large_file(str(path)) for path in (large, small, tmp_path / "absent")] == [str(large), None, None]
    monkeypatch.setattr(_reading, "usable_cores", lambda: 1)
    assert _reading.large_file(str(large)) is None
