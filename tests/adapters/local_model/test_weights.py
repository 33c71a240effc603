"""The first run: download, conversion and cache, against a stand-in for the hub."""

import io
import signal
import time

import pytest

from turnfold.adapters.models.local.recipes import RECIPES
from turnfold.adapters.models.local.weights import progress

WEIGHTS = "model.safetensors"


@pytest.fixture
def assert_converted(target, tensors, name):
    """Checks that the cache holds the right weights, and nothing else of any size."""

    template = RECIPES[name].chat_template()

    def check():
        import gguf
        import numpy

        assert sorted(path.name for path in target.parent.iterdir() if path.suffix != ".lock") == [
            target.name
        ]
        reader = gguf.GGUFReader(target)
        assert reader.fields["tokenizer.chat_template"].contents() == template
        found = {t.name: gguf.dequantize(t.data, t.tensor_type) for t in reader.tensors}
        assert len(found) == len(tensors)
        rotary = [head + row + half for head in (0, 32) for row in range(16) for half in (0, 16)]
        layer = {name.split(".")[-2]: tensor for name, tensor in tensors.items()}
        for name, expected in {
            "token_embd": layer["embed_tokens"],
            "output_norm": layer["norm"],
            "blk.0.ffn_down": layer["down_proj"],
            "blk.0.attn_q": layer["q_proj"][rotary],
            "blk.0.attn_k": layer["k_proj"][rotary],
            "blk.0.attn_v": layer["v_proj"],
        }.items():
            numpy.testing.assert_allclose(found[f"{name}.weight"], expected, atol=0.005)

    return check


def partial_weights(target):
    return target.with_suffix(".partial") / WEIGHTS


def test_the_first_run_says_what_it_does_and_the_second_is_silent(run, hub, assert_converted):
    out, err = run("prepare(); print('again', file=sys.stderr); prepare()")
    assert out == ""
    assert "0.1 MB to download" in err.splitlines()[0]
    assert "downloading 100%" in err
    assert err.endswith("converting 100% of 0.1 MB\nagain\n")
    assert hub.offsets == [0]
    assert_converted()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["smollm3"])
def test_weights_in_shards_become_one_file(run, target, assert_converted):
    import gguf

    assert run("prepare()")[1].endswith("converting 100% of 0.1 MB\n")
    assert_converted()
    fields = {key: field.contents() for key, field in gguf.GGUFReader(target).fields.items()}
    assert fields["general.architecture"] == "smollm3"
    assert fields["tokenizer.ggml.merges"] == ["a b"]
    assert fields["tokenizer.ggml.tokens"][-4:] == [
        "ab",
        "<|im_start|>",
        "<|im_end|>",
        "<tool_call>",
    ]
    kinds = [gguf.TokenType(kind).name for kind in fields["tokenizer.ggml.token_type"][-4:]]
    assert kinds == ["NORMAL", "CONTROL", "CONTROL", "USER_DEFINED"]


@pytest.mark.slow
@pytest.mark.parametrize("honours_range", [True, False])
def test_a_killed_download_goes_on(start, run, hub, target, assert_converted, honours_range):
    hub.stall_at, hub.honours_range = 50_000, honours_range
    process, partial = start("prepare()"), partial_weights(target)
    while not (partial.exists() and partial.stat().st_size):
        assert process.poll() is None
        time.sleep(0.01)
    process.kill()
    process.wait()
    held = partial.stat().st_size
    assert not target.exists()
    hub.go_on.set()
    run("prepare()")
    assert hub.offsets == [0, held]
    assert_converted()


@pytest.mark.slow
def test_a_killed_conversion_needs_no_second_download(start, run, hub, target, assert_converted):
    process = start("""
from turnfold.adapters.models.local import convert
whole = convert.convert
convert.convert = lambda *args: whole(*args[:3], lambda done: os.kill(os.getpid(), 9))
prepare()""")
    assert process.wait() == -signal.SIGKILL
    assert not target.exists()
    assert "nothing to download" in run("prepare()")[1]
    assert hub.offsets == [0]
    assert_converted()


def test_dropped_connections_are_resumed_while_they_bring_something(run, hub, assert_converted):
    hub.bytes_per_reply = 20_000
    run("prepare()")
    assert hub.offsets == list(range(0, len(hub.files[WEIGHTS]), 20_000))
    assert_converted()


@pytest.mark.slow
def test_a_damaged_partial_file_is_fetched_again(run, hub, target, assert_converted):
    partial_weights(target).parent.mkdir(parents=True)
    partial_weights(target).write_bytes(bytes(1000))
    run("prepare()")
    assert hub.offsets == [1000, 0]
    assert_converted()


@pytest.mark.slow
def test_two_processes_prepare_it_once(start, hub, assert_converted):
    hub.stall_at = 100
    first = start("prepare()")
    assert hub.stalled.wait(100)
    second = start("prepare()")
    assert "waiting for another process" in second.stderr.readline()
    hub.go_on.set()
    assert (first.wait(), second.wait()) == (0, 0)
    assert hub.offsets == [0]
    assert_converted()


@pytest.mark.slow
def test_the_users_own_copy_is_used_and_kept(run, hub, tmp_path, assert_converted):
    snapshot = tmp_path / "huggingface/hub/models--acme--tiny/snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    (snapshot / WEIGHTS).write_bytes(hub.files[WEIGHTS])
    (snapshot / "config.json").write_text("damaged, so not used")
    run("prepare()")
    assert hub.offsets == []
    assert (snapshot / WEIGHTS).read_bytes() == hub.files[WEIGHTS]
    assert_converted()


@pytest.mark.slow
def test_ctrl_c_ends_a_stalled_download(start, hub):
    hub.stall_at = 100
    process = start("""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
asyncio.run(ask(local_model(None)))""")
    assert hub.stalled.wait(100)
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1].endswith("KeyboardInterrupt\n")


@pytest.mark.slow
def test_a_refused_download_is_one_fatal_fault(run, hub):
    hub.status = 403
    (line,) = run("print_fault()")[0].splitlines()
    assert line.startswith("fatal model_error: could not download config.json")
    assert "HTTP 403" in line


def test_wrong_content_is_refused_and_not_kept(run, hub, target):
    hub.files[WEIGHTS] = hub.files[WEIGHTS][::-1]
    assert "wrong checksum" in run("print_fault()")[0]
    assert not partial_weights(target).exists()
    assert not target.exists()


@pytest.mark.slow
def test_too_little_space_is_found_before_the_download(run, hub):
    out, _ = run("RECIPES[name] = evolve(recipe, size=10**18); print_fault()")
    assert "needs 1000000000.0 GB of disk space" in out
    assert "TURNFOLD_CACHE_DIR" in out
    assert hub.offsets == []


def test_a_cache_that_cannot_be_written_is_named(run, tmp_path):
    (tmp_path / "cache").write_text("a file")
    out, _ = run("print_fault()")
    assert out.startswith("fatal model_error: could not prepare the local model in")
    assert "TURNFOLD_CACHE_DIR" in out


@pytest.mark.parametrize(("terminal", "lines", "redraws"), [(False, 10, 0), (True, 1, 100)])
def test_progress_suits_where_it_goes(monkeypatch, terminal, lines, redraws):
    stderr = io.StringIO()
    stderr.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stderr)
    with progress("downloading", 5000) as show:
        for done in range(5001):
            show(done)
    assert (stderr.getvalue().count("\n"), stderr.getvalue().count("\r")) == (lines, redraws)
