import os
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from recap_lib.core import progress
from recap_lib.core.progress import long_step


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr("tqdm.std.time", lambda: clock.seconds)
    return clock


def work(clock, items, seconds_per_item, **options):
    for _ in progress.track(range(items), "Work", items, **options):
        clock.seconds += seconds_per_item


@pytest.mark.parametrize(
    ("items", "seconds_per_item", "nested", "lines"),
    [
        (16, 1, False, ["Work: 6/16 in 6 s", "Work: 12/16 in 12 s", "Work: 16/16 in 16 s"]),
        (2, 20, False, ["Work: 1/2 in 20 s", "Work: 2/2 in 40 s"]),
        (3, 0, False, ["Work: 3/3 in 0 s"]),
        (0, 0, False, []),
        (59, 1, True, []),
        (70, 1, True, ["  Work: 60/70 in 60 s"]),
    ],
)
def test_a_log_gets_a_few_plain_lines(capsys, clock, items, seconds_per_item, nested, lines):
    work(clock, items, seconds_per_item, nested=nested)
    assert capsys.readouterr() == ("".join(f"{line}\n" for line in lines), "")


def test_a_loop_inside_another_writes_no_escape_codes(capsys, clock):
    for _ in progress.track(range(1), "Outer", 1):
        work(clock, 1, 60, nested=True)
    assert capsys.readouterr() == ("  Work: 1/1 in 60 s\nOuter: 1/1 in 60 s\n", "")


def test_a_person_gets_a_live_bar(capsys, monkeypatch):
    monkeypatch.setattr(progress, "is_interactive", lambda: True)
    assert list(progress.track(range(3), "Work", 3)) == [0, 1, 2]
    printed = capsys.readouterr()
    assert "\rWork:   0%" in printed.out and "\n" not in printed.out and not printed.err


def test_tqdm_is_imported_only_when_used():
    code = "import sys, recap_lib.core.progress; assert 'tqdm' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("sizes", "line"),
    [
        ([1] * 3 + [30] * 36,
         "Work: from the first 3, expect about 3.0 h more, and 1.08 GB of disk in all.\n"),
        ([1] * 9, ""),
    ],
)  # fmt: skip
def test_a_long_job_says_once_what_the_rest_will_take(capsys, clock, monkeypatch, sizes, line):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    forecast = progress.Forecast(sizes, lambda size: 10**6 * size)
    for part, size in enumerate(sizes):
        clock.seconds += 10 * size
        assert forecast.note("Work", part, size) == size
    assert capsys.readouterr().out == line


def test_work_goes_on_with_bars_disabled():
    code = "from recap_lib.core.progress import track; print(*track(range(3), 'Work', 3))"
    environment = os.environ | {"TQDM_DISABLE": "1"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"0 1 2\n"


def test_a_silent_step_speaks_and_an_interrupt_is_one_line(capsys, monkeypatch):
    monkeypatch.setattr("recap_lib.core.progress.SECONDS_OF_SILENCE", 0)
    with pytest.raises(KeyboardInterrupt) as caught, long_step("Waiting"):
        while "Waiting" not in capsys.readouterr().out:
            time.sleep(0.05)
        raise KeyboardInterrupt
    assert len(caught.value._render_traceback_()) == 1 and "kept" in str(caught.value)


def test_a_line_takes_the_place_of_a_live_bar(capsys, monkeypatch):
    monkeypatch.setattr(progress, "is_interactive", lambda: True)
    with long_step("work"):
        for _ in progress.track(range(2), "A long name for some work", 2):
            print("Note")
    lines = [line.rpartition("\r")[2] for line in capsys.readouterr().out.split("\n")]
    assert lines == ["Note", "Note", ""]
