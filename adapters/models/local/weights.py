"""A recipe's file: found in the cache, or downloaded and converted into it.

One process at a time works in a folder beside the target, under a lock that dies with it. The
target appears by a rename once it is whole, so if it exists it is good.
"""

import contextlib
import hashlib
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from .recipes import HubFile, Recipe, Unavailable

# Pinned files from the Hugging Face Hub, resumed after any interruption and checked.
#
# `hf_hub_download` starts again in each process and leaves its partial file behind when killed,
# so only the hub's session is used here. It brings the user's endpoint, token and offline mode.


_ATTEMPTS = 3  # in a row that bring nothing new


def in_hub_cache(file: HubFile) -> Path | None:
    """The user's own sound copy, if the Hugging Face cache has one. It is only ever read."""
    from huggingface_hub import try_to_load_from_cache

    for revision in (file.revision, "main"):
        found = try_to_load_from_cache(file.repo, file.name, revision=revision)
        if isinstance(found, str) and _is_sound(Path(found), file):
            return Path(found)
    return None


def bytes_held(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def download(file: HubFile, path: Path, on_bytes: Callable[[int], None]) -> None:
    """Make `path` a copy of `file`, going on from whatever part of it is there."""
    resumed = bytes_held(path) > 0
    _complete(file, path, on_bytes)
    if _is_sound(path, file):
        return
    path.unlink()
    if not resumed:
        raise Unavailable(f"{file.name} of {file.repo} arrived with the wrong checksum")
    download(file, path, on_bytes)  # the damage may have been in the older part


def _complete(file: HubFile, path: Path, on_bytes: Callable[[int], None]) -> None:
    furthest, failures = bytes_held(path), 0
    while bytes_held(path) < file.size:
        try:
            _fetch_rest(file, path, on_bytes)
            cause = "the reply ended early"
        except Exception as error:  # the hub's HTTP library, so its errors, vary with its version
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
        held = bytes_held(path)
        furthest, failures = (held, 0) if held > furthest else (furthest, failures + 1)
        if failures == _ATTEMPTS:
            raise Unavailable(
                f"could not download {file.name} of {file.repo} from Hugging Face: "
                f"{cause.rstrip('.')}. The next run goes on from where this one stopped"
            )


def _fetch_rest(file: HubFile, path: Path, on_bytes: Callable[[int], None]) -> None:
    from huggingface_hub import constants, get_session, hf_hub_url
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    # Without "identity", a range could count compressed bytes.
    headers = build_hf_headers(library_name="turnfold") | {"Accept-Encoding": "identity"}
    if held := bytes_held(path):
        headers["Range"] = f"bytes={held}-"
    with get_session().stream(
        "GET",
        hf_hub_url(file.repo, file.name, revision=file.revision),
        headers=headers,
        follow_redirects=True,
        timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT,
    ) as reply:
        if reply.status_code not in (200, 206):
            raise OSError(f"HTTP {reply.status_code} {reply.reason_phrase}")
        with path.open("ab" if reply.status_code == 206 else "wb") as out:
            for chunk in reply.iter_bytes():
                out.write(chunk)
                if out.tell() > file.size:  # not our file: the checksum will say so
                    return
                on_bytes(out.tell())


def _is_sound(path: Path, file: HubFile) -> bool:
    with path.open("rb") as content:
        return (
            os.fstat(content.fileno()).st_size == file.size
            and hashlib.file_digest(content, "sha256").hexdigest() == file.sha256
        )


# Word of the slow first run, on stderr: a bar on a terminal, a line for each tenth elsewhere.


_BAR_WIDTH = 20


def say(text: str) -> None:
    _write(f"turnfold: {text}\n")


def size_in_words(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


@contextlib.contextmanager
def progress(verb: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number of bytes done so far."""
    live = _on_terminal()
    step = 1 if live else 10
    shown = 0

    def show(done: int) -> None:
        nonlocal shown
        percent = 100 * done // total
        if percent // step == shown // step:
            return
        shown = percent
        text = f"{verb} {percent:3}% of {size_in_words(total)}"
        if live:
            _write(f"\rturnfold: {text} [{'#' * (percent * _BAR_WIDTH // 100):{_BAR_WIDTH}}]")
        else:
            say(text)

    try:
        yield show
    finally:
        if live and shown:
            _write("\n")


def _on_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):
        return False


def _write(text: str) -> None:
    # A stderr that is missing, closed or a broken pipe is no reason to give up the work.
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(text)
        sys.stderr.flush()


# The cache.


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
