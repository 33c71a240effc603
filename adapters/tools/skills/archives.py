"""Unpacking a `.skill` zip, which may come from anyone."""

import hashlib
import io
import shutil
import stat
import tempfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

import platformdirs

from .front_matter import Broken

MAX_BYTES = 100_000_000  # of the zip, and of its files together
MAX_ENTRIES = 10_000


def unpack(archive: Path) -> Path:
    """The folder that holds the zip's files. Raises `Broken` or `OSError`.

    It is named for the zip's content, so a location in a log still holds after a restart.
    """
    if archive.stat().st_size > MAX_BYTES:
        raise Broken(f"the zip is larger than {MAX_BYTES:,} bytes")
    data = archive.read_bytes()
    if data.count(b"PK\x01\x02") > MAX_ENTRIES:  # counted first, since listing them is slow
        raise Broken(f"the zip has more than {MAX_ENTRIES:,} entries")
    folder = platformdirs.user_cache_path("turnfold") / "skills"
    folder /= hashlib.sha256(data).hexdigest()[:20]
    if not folder.is_dir():
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as opened:
                _extract(opened, _files(opened), folder)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError) as error:
            raise Broken(f"it cannot be read as a zip: {error}") from None
    return folder.resolve()


def _files(opened: zipfile.ZipFile) -> dict[Path, zipfile.ZipInfo]:
    if sum(entry.file_size for entry in opened.infolist()) > MAX_BYTES:
        raise Broken(f"the zip unpacks to more than {MAX_BYTES:,} bytes")
    files = {}
    for entry in opened.infolist():
        path = PureWindowsPath(entry.filename)  # which takes both kinds of slash
        if path.anchor or ".." in path.parts:
            raise Broken(f"the entry {entry.filename!r} leaves the zip's folder")
        if stat.S_ISLNK(entry.external_attr >> 16):
            raise Broken(f"the entry {entry.filename!r} is a link")
        # `zipfile` stops these two at the declared size. The others could fill memory first.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Broken(f"the entry {entry.filename!r} is neither stored nor deflated")
        if path.parts and not entry.filename.endswith(("/", "\\")):
            files[Path(*path.parts)] = entry
    return files


def _extract(opened: zipfile.ZipFile, files: dict[Path, zipfile.ZipInfo], folder: Path) -> None:
    """Unpack beside `folder` and rename, so that no reader meets half a skill."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(dir=folder.parent, prefix="."))
    try:
        for path, entry in files.items():
            target = staging / path
            target.parent.mkdir(parents=True, exist_ok=True)
            with opened.open(entry) as source, target.open("wb") as sink:
                shutil.copyfileobj(source, sink)
            target.chmod(0o555 if entry.external_attr >> 16 & 0o111 else 0o444)
        try:
            staging.rename(folder)
        except OSError:
            if not folder.is_dir():  # if it is, another process unpacked the same zip
                raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)
