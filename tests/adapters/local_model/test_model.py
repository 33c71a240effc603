"""What the model `local` does with no weights and no extra."""

import asyncio
import json
import subprocess
import sys

import pytest

from turnfold.adapters.models.local import local_model
from turnfold.core.values.exchange import Request
from turnfold.core.values.messages import said


def complaint(model):
    request = Request(model.spec, "", (), [said("user", "Hi")])
    fault = asyncio.run(model.respond(request, print)).failure()
    assert (fault.nature, fault.problem.kind) == ("fatal", "model_error")
    assert "\n" not in fault.problem.message
    return fault.problem.message


def test_making_it_imports_nothing_heavy():
    program = (
        "import sys; from turnfold.adapters.models.local import local_model; local_model(None);"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"gguf", "httpx", "huggingface_hub", "numpy", "xllamacpp"} & set(loaded)


@pytest.mark.parametrize(
    ("path", "options", "name", "settings"),
    [
        (None, {}, "local", {"max_tokens": 1024, "temperature": 0}),
        (None, {"settings": {"temperature": 1}}, "local", {"max_tokens": 1024, "temperature": 1}),
        ("smollm2", {}, "local:smollm2", {"max_tokens": 1024, "temperature": 0}),
        ("smollm3", {}, "local:smollm3", {"max_tokens": 4096, "temperature": 0}),
        ("a.gguf", {"dialect": "openai-responses"}, "local:a.gguf", {"max_tokens": 4096}),
    ],
)
def test_the_spec_holds_the_defaults_under_the_users_settings(path, options, name, settings):
    spec = local_model(path, **options).spec
    assert (str(spec), json.loads(spec.settings)) == (name, settings)


def test_a_missing_extra_is_found_before_anything_is_written(monkeypatch, tmp_path):
    monkeypatch.setenv("TURNFOLD_CACHE_DIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    assert "install turnfold[local]" in complaint(local_model(None))
    assert list(tmp_path.iterdir()) == []


def test_a_file_keeps_a_name_that_a_recipe_also_has(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "xllamacpp", None)  # so that no recipe could be prepared
    (tmp_path / "smollm3").write_text("the user's own")
    assert complaint(local_model("smollm3")) == f"{tmp_path / 'smollm3'} is not a GGUF file"


def test_a_missing_file_is_named(tmp_path):
    path = tmp_path / "absent.gguf"
    assert f"{path}: No such file" in complaint(local_model(str(path)))


@pytest.mark.parametrize("content", [b"", b"<html>", None])
def test_another_kind_of_file_is_refused(tmp_path, content):
    path = tmp_path / "model.gguf"
    path.mkdir() if content is None else path.write_bytes(content)
    assert complaint(local_model(str(path))) == f"{path} is not a GGUF file"
