"""Log files as people save them, and as crashes leave them."""

import codecs
import os
import threading

import pytest

from support.agents import add
from turnfold import Agent, Conversation, logfiles, read_log, write_log
from turnfold.core import Opened, Paused
from turnfold.testing import ScriptedModel, call


@pytest.fixture(scope="module")
def events():
    agent = Agent(ScriptedModel([call("add", a=1, b=2), "trois"]), tools=[add])
    with Conversation(agent) as chat:
        chat.send_message("un\u2028+\x85deux\r\n\0 = ?").unwrap()
        chat.submit('merci \N{GRINNING FACE} {"}" \x01', key="é").unwrap()
        return chat.events()


@pytest.fixture
def path(tmp_path, events):
    write_log(events, tmp_path / "log.jsonl")
    return tmp_path / "log.jsonl"


SAVED_AS = {
    "written": lambda data: data,
    "bom": lambda data: codecs.BOM_UTF8 + data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "cr": lambda data: data.replace(b"\n", b"\r"),
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b" \n\t\n\n"),
    "no last newline": lambda data: data.rstrip(),
    "pieces with boms": lambda data: data.replace(b"\n", b"\n" + codecs.BOM_UTF8),
    "nuls after a crash": lambda data: data + b"\0" * 100,
    "utf-16": lambda data: data.decode().encode("utf-16"),
    "utf-16 without a bom": lambda data: data.decode().encode("utf-16-be"),
    "utf-32": lambda data: data.decode().encode("utf-32"),
    "unknown fields": lambda data: data.replace(b'{"v":1,', b'{"v":1,"host":"a",'),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_it_reads_the_same_however_it_was_saved(path, events, save):
    path.write_bytes(save(path.read_bytes()))
    assert read_log(path).unwrap() == events


@pytest.mark.parametrize("ending", [b"", b"\n", b"\0\0\0"])
def test_a_last_line_torn_anywhere_gives_the_rest_and_a_warning(path, events, ending):
    *whole, last = path.read_bytes().splitlines(keepends=True)
    for cut in range(1, len(last) - 1):
        path.write_bytes(b"".join(whole) + last[:cut] + ending)
        with pytest.warns(UserWarning, match=f"line {len(events)}: left out a torn last line"):
            assert read_log(path).unwrap() == events[:-1]


def test_a_torn_only_line_and_half_a_utf16_character(path, events):
    text = path.read_text(encoding="utf-8")
    for data, kept in [(text[:20].encode(), []), (text.encode("utf-16")[:-9], events[:-1])]:
        path.write_bytes(data)
        with pytest.warns(UserWarning, match="torn"):
            assert read_log(path).unwrap() == kept


@pytest.mark.parametrize("where", [3, -1], ids=["middle", "last"])
@pytest.mark.parametrize(
    ("old", "new", "kind", "cause"),
    [
        (b'"seq"', b"seq", "corrupt_log", "not JSON"),
        (b'"id":"', b'"id":"\xff', "corrupt_log", "not JSON"),
        (b'"data":', b'"data":' + b"[" * 100_000, "corrupt_log", "not JSON"),
        (b'"at":', b'"at":"noon","was":', "corrupt_log", "at: expected int"),
        (b'"type":', b'"kind":', "corrupt_log", "'type' is missing"),
        (b'"v":1', b'"v":2', "unsupported_log", "format 2"),
        (b'"type":"', b'"type":"new_', "unsupported_log", "is unknown; upgrade"),
    ],
    ids=["syntax", "encoding", "nesting", "value", "field", "version", "type"],
)
def test_a_damaged_line_is_named(path, where, old, new, kind, cause):
    lines = [b"", *path.read_bytes().splitlines()]
    lines[where] = lines[where].replace(old, new, 1)
    path.write_bytes(b"\n".join(lines))
    error = read_log(path).failure()
    assert error.kind == kind and cause in error.message
    assert error.message.startswith(f"{path}, line {where % len(lines) + 1}: ")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: lines[:3] + lines[4:], "line 4: expected event 4, found event 5"),
        (lambda lines: lines[:3] + lines[2:], "line 4: expected event 4, found event 3"),
        (lambda lines: lines[1:], "line 1: expected event 1, found event 2"),
        (lambda lines: [lines[0], lines[1][:30], *lines[2:]], "line 2: not JSON"),
        (lambda lines: [b"Dear diary"], "line 1: not JSON"),
        (lambda lines: [b"[", b",".join(lines), b"]"], "line 1: one JSON document begins here"),
        (lambda lines: [b"SQLite format 3\0"], "is a store, not a JSON Lines file"),
    ],
)
def test_a_missing_repeated_or_foreign_line_is_named(path, change, message):
    path.write_bytes(b"\n".join(change(path.read_bytes().splitlines())))
    assert message in read_log(path).failure().message


def test_a_line_past_the_limit_is_refused(path, monkeypatch):
    monkeypatch.setattr(logfiles, "MAX_LINE_BYTES", 200)
    assert "line 2: it is over" in read_log(path).failure().message


def test_a_path_that_cannot_be_read_or_written_is_named(tmp_path):
    for path in (tmp_path / "missing.jsonl", tmp_path):
        assert f"cannot read {path}" in read_log(path).failure().message
    with pytest.raises(FileNotFoundError, match=r"log\.jsonl"):
        write_log([], tmp_path / "nowhere" / "log.jsonl")


def test_a_failed_write_leaves_the_old_file(path, events):
    with pytest.raises(AttributeError):
        write_log([events[0], "no event"], path)
    assert read_log(path).unwrap() == events
    assert list(path.parent.iterdir()) == [path]


def test_writing_numbers_new_events_and_keeps_links_and_permissions(path):
    path.chmod(0o600)
    link = path.with_name("link.jsonl")
    link.symlink_to(path)
    write_log([Opened(), Paused()], link)
    assert read_log(path).unwrap() == [Opened(seq=1), Paused(seq=2)]
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_written_to_and_not_replaced(tmp_path, events):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=write_log, args=(events, pipe), daemon=True).start()
    assert read_log(pipe).unwrap() == events
    assert pipe.is_fifo()
