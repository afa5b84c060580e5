import os

import pytest

import toys
from zoo.cli.terminal import Meter
from zoo.errors import ZooError
from zoo.journal import Journal, MixedRunError, file_key, run_of

RUN = {"model": "toy", "queries": ["cat"]}
VALUES = {"a": [1.5], "b\nc": {"label": "caf\u00e9 \n"}, "d": None}


@pytest.fixture
def path(tmp_path):
    with Journal.open(tmp_path / "new/journal", RUN) as journal:
        for key, value in VALUES.items():
            journal.add(key, value)
    return tmp_path / "new/journal"


def test_a_kill_at_any_byte_loses_only_that_line(path):
    whole = path.read_bytes()
    for length in range(len(whole) + 1):
        path.write_bytes(whole[:length])
        with Journal.open(path, RUN) as journal:
            assert len(journal) == max(whole[:length].count(b"\n") - 1, 0)
            for key in [key for key in VALUES if key not in journal]:
                journal.add(key, VALUES[key])
            assert {key: journal[key] for key in VALUES} == VALUES
        assert path.read_bytes() == whole


def test_a_damaged_line_is_not_believed(path):
    path.write_bytes(path.read_bytes().replace(b"1.5", b"7.5"))
    with Journal.open(path, RUN) as journal:
        assert [key in journal for key in VALUES] == [False, True, True]


def test_runs_do_not_mix(path):
    other = RUN | {"queries": ["dog"]}
    with (
        pytest.raises(MixedRunError, match=r'differs in queries \(was \["cat"\]\)\.$'),
        Journal.open(path, other),
    ):
        pass
    with Journal.open(path, RUN) as journal:
        assert len(journal) == 3
        with pytest.raises(ZooError, match="Another process"), Journal.open(path, RUN):
            pass
    with Journal.open(path, other, restart=True) as journal:
        assert len(journal) == 0


def test_a_later_format_is_refused_and_left_alone(path, monkeypatch):
    before = path.read_bytes()
    monkeypatch.setattr("zoo.journal._FORMAT", 0)
    with pytest.raises(ZooError, match=r"format 1.*Upgrade"), Journal.open(path, RUN):
        pass
    assert path.read_bytes() == before


def test_a_replaced_file_gets_another_key(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.write_text("one")
    before = file_key(old)
    assert before == file_key(tmp_path / "." / "old") != file_key(old, "frame 2")
    new.write_text("two")
    os.utime(new, ns=(0, old.stat().st_mtime_ns))
    new.replace(old)
    assert file_key(old) != before


def test_a_run_is_its_weights_and_settings(tmp_path):
    usual = run_of(toys.load(toys.Colours, tmp_path))

    def changes(*model):
        return [name for name, value in run_of(toys.load(*model)).items() if value != usual[name]]

    assert changes(toys.Colours, tmp_path) == []
    assert changes(toys.Colours, tmp_path, "nms_iou = 0.2") == ["zoo.toml settings"]
    assert "weights or libraries" in changes(toys.Talkative, tmp_path)


def test_progress_gives_the_rate_and_time_left(capsys):
    times = iter([0, *range(100, 200, 4)])  # The first image takes 100 s.
    meter = Meter(1000, 10, "toy", lambda: next(times))
    for _ in range(6):
        meter.advance_and_log()
    assert capsys.readouterr().err == "toy: 15 of 1,000 images, 4.0 s each, 1:05:40 left\n"
