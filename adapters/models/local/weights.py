"""A recipe's file: found in the cache, or downloaded and converted into it.

One process at a time works in a folder beside the target, under a lock that dies with it. The
target appears by a rename once it is whole, so if it exists it is good.
"""

import os
import shutil
from pathlib import Path

from .download import bytes_held, download, in_hub_cache
from .errors import Unavailable
from .progress import progress, say, size_in_words
from .recipes import HubFile, Recipe

_ADVICE = "Set TURNFOLD_CACHE_DIR to use another folder"


def cached_path(recipe: Recipe) -> Path:
    import platformdirs

    folder = os.environ.get("TURNFOLD_CACHE_DIR") or platformdirs.user_cache_dir("turnfold", False)
    return Path(os.path.realpath(os.path.expanduser(folder))) / "models" / recipe.file_name


def prepare(recipe: Recipe, target: Path) -> None:
    """Make sure that `target` exists. This blocks, for minutes the first time."""
    scratch = target.with_suffix(".partial")
    try:
        if not target.exists():
            _build_once(recipe, target, scratch)
    except OSError as error:
        raise Unavailable(
            f"could not prepare the local model in {target.parent}: {error}. {_ADVICE}"
        ) from error
    # Also where the target was there already: its maker may have died just after the rename.
    shutil.rmtree(scratch, ignore_errors=True)


def _build_once(recipe: Recipe, target: Path, scratch: Path) -> None:
    import filelock

    target.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(target.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        say("waiting for another process to prepare the local model")
        lock.acquire()
    try:
        if not target.exists():
            _build(recipe, target, scratch)
    finally:
        lock.release()


def _build(recipe: Recipe, target: Path, scratch: Path) -> None:
    from .convert import convert

    scratch.mkdir(exist_ok=True)
    draft = scratch / target.name
    draft.unlink(missing_ok=True)

    paths = {file.name: in_hub_cache(file) or scratch / file.name for file in recipe.sources}
    wanted = [file for file in recipe.sources if paths[file.name].parent == scratch]
    to_fetch = sum(max(0, file.size - bytes_held(paths[file.name])) for file in wanted)
    _require_space(scratch, to_fetch + recipe.size)
    say(
        f"preparing the local model {recipe.sources[0].repo}, once: "
        f"{size_in_words(to_fetch) if to_fetch else 'nothing'} to download, "
        f"{size_in_words(recipe.size)} to keep in {target.parent}"
    )
    _download_all(wanted, scratch)

    weights_size = sum(file.size for file in recipe.sources if file.name.endswith(".safetensors"))
    with progress("converting", weights_size) as show:
        convert(paths, draft, recipe.chat_template(), show)
    with draft.open("rb+") as written:
        os.fsync(written.fileno())  # or a power cut could leave a short file under the final name
    draft.replace(target)


def _download_all(files: list[HubFile], folder: Path) -> None:
    finished = 0
    with progress("downloading", sum(file.size for file in files)) as show:

        def on_bytes(held: int) -> None:
            show(finished + held)

        for file in files:
            download(file, folder / file.name, on_bytes)
            finished += file.size


def _require_space(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise Unavailable(
            f"preparing the local model needs {size_in_words(needed)} of disk space in "
            f"{folder.parent}, and {size_in_words(free)} is free. {_ADVICE}"
        )
