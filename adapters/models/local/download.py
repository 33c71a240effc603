"""Pinned files from the Hugging Face Hub, resumed after any interruption and checked.

`hf_hub_download` starts again in each process and leaves its partial file behind when killed,
so only the hub's session is used here. It brings the user's endpoint, token and offline mode.
"""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from .errors import Unavailable
from .recipes import HubFile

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
