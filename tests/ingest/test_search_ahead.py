import bisect
import gzip
import multiprocessing
import os
import random
import re
import time
from multiprocessing.connection import Connection
from unittest import mock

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
LONGEST = max(map(len, LITERALS))


@pytest.fixture
def processes(monkeypatch):
    """Those that were started. Each has ended before the reading starts, so that a test sees all that it found."""
    started, start = [], search_ahead._start_process

    def start_and_wait(messages):
        process, receiver = start(messages)
        process.join(60)
        started.append(process)
        return process, receiver

    monkeypatch.setattr(search_ahead, "_start_process", start_and_wait)
    monkeypatch.setattr(search_ahead, "_RANGES_PER_MESSAGE", 8)
    return started


def haystack(size, seed=0):
    rng, data = random.Random(seed), bytearray(b"." * size)
    edges = range(RANGE_BYTES, size - 30, RANGE_BYTES)
    for offset in rng.sample(range(size), 5000) + [edge - rng.randrange(2) for edge in edges]:
        data[offset] = ord("\n")
    for offset in [edge - rng.randrange(22) for edge in edges[::2]] + rng.sample(range(size - 30), 300):
        data[offset : offset + 27] = b"a much longer needle needle"
    return bytes(data)


def search_all(path, data, chunk=MIB):
    """Checks what is found, and on which lines. Returns how many bytes the reader had to search itself."""
    path.write_bytes(data)
    starts, window, own, found = build_prefilter(LITERALS).starts, Window(None), [], []
    rng, line_feeds = random.Random(0), [feed.start() for feed in re.finditer(b"\n", data)]

    def own_search(text, start, stop):
        own.append(stop - start)
        return starts(text, start, stop)

    with search_ahead.search_ahead(str(path), data[:SAMPLE_BYTES], window, own_search, LONGEST) as search:
        for start, stop in window.slide(data[start : start + chunk] for start in range(0, len(data), chunk)):
            found += [window.base + offset for offset in search(window.data, start, stop)]
            for offset in rng.sample([0, start, stop, len(window.data), rng.randrange(len(window.data))], 2):
                assert window.position(offset).line == 1 + bisect.bisect_left(line_feeds, window.base + offset)
    assert found == starts(data, 0, len(data))
    return sum(own)


@pytest.mark.parametrize("chunk", [100_003, MIB, 2 * MIB, 3_000_001])
def test_the_process_finds_and_counts_what_the_reader_would(tmp_path, processes, chunk):
    assert search_all(tmp_path / "a.log", haystack(9 * MIB, chunk), chunk) < 2 * MIB
    assert [process.exitcode for process in processes] == [0]


@pytest.mark.parametrize("seed", range(3))
def test_it_does_not_matter_who_is_ahead(tmp_path, monkeypatch, seed):
    rng, poll = random.Random(seed), Connection.poll
    monkeypatch.setattr(search_ahead, "_RANGES_PER_MESSAGE", 2)
    monkeypatch.setattr(Connection, "poll", lambda messages: rng.random() < 0.6 and poll(messages, 60))
    data = haystack(12 * MIB, seed)
    assert 0 < search_all(tmp_path / "a.log", data) < len(data)


def test_the_process_stops_at_a_flood(tmp_path, processes):
    data = haystack(5 * MIB) + b"needle".ljust(200) * 25_000 + haystack(5 * MIB)
    assert len(data) - 5 * MIB < search_all(tmp_path / "a.log", data) < len(data) - 3 * MIB


@pytest.mark.parametrize("call", ["os.fork", "logtriage.ingest.search_ahead.count_newlines"])
def test_a_process_that_fails_changes_nothing(tmp_path, processes, monkeypatch, capfd, call):
    data = haystack(5 * MIB)
    monkeypatch.setattr(call, mock.Mock(side_effect=OSError))
    assert search_all(tmp_path / "a.log", data) == len(data)
    assert capfd.readouterr() == ("", "")


def test_the_process_is_stopped_with_the_reading(tmp_path):
    (tmp_path / "a.log").write_bytes(haystack(MIB))
    others = multiprocessing.active_children()
    reading = search_ahead.search_ahead(tmp_path / "a.log", b"", Window(None), lambda *_: time.sleep(600), LONGEST)
    with pytest.raises(KeyboardInterrupt), reading:
        (process,) = set(multiprocessing.active_children()) - set(others)
        raise KeyboardInterrupt
    process.join(60)
    assert process.exitcode == -9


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
