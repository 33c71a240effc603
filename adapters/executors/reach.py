"""What a confined command may read and write, whichever mechanism confines it.

Links and files in the workspace are the model's to make. So whatever one of them points to is shown
only if it proves itself from outside: as a Python installation, or as this worktree's git folder.
"""

import contextlib
import os
import re
import site
import sys
from collections.abc import Iterable, Iterator
from glob import escape, glob
from pathlib import Path
from typing import NamedTuple

from . import ExecutionContext, resolved_paths

# The rest of /etc stays out: root's files there hold secrets.
_ETC = """
    alternatives ca-certificates chromium* debian_version fonts group hosts ImageMagick* java*
    ld.so.* ld-musl* libreoffice localtime maven/logging maven/m2.conf mime.types
    nsswitch.conf os-release passwd perl php* pki/ca-trust pki/tls/certs protocols python3* R
    resolv.conf services ssl/certs ssl/openssl.cnf terminfo texmf timezone xml
"""
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# In the home folder. Where a tool keeps its credentials beside its programs, the parts are named.
_TOOLCHAINS = """
    .asdf .bun/bin .cargo/bin .cargo/git .cargo/registry .config/git/ignore .config/mise/config.toml
    .deno/bin .ghcup .local/pipx/venvs .local/share/fnm .local/share/mise .local/share/pipx/venvs
    .local/share/pnpm .local/share/uv/python .local/share/uv/tools .m2/repository .nodenv .nvm
    .pyenv .rbenv .rustup .sdkman .tool-versions .volta go/pkg/mod
"""
TOOLCHAIN_VARIABLES = (
    *("ASDF_DATA_DIR", "GOROOT", "JAVA_HOME", "MISE_DATA_DIR", "NVM_DIR", "PYENV_ROOT"),
    *("RBENV_ROOT", "RUSTUP_HOME", "SDKMAN_DIR", "VOLTA_HOME"),
)
# Of an installation. Its own folder may be a project's, or ~/.local, with secrets beside these.
_INSTALLED = ("bin", "sbin", "include", "lib", "lib64", "libexec", "ssl", "pyvenv.cfg")
_MOST_LINKS = 10


class Reach(NamedTuple):
    readable: list[Path]  # outside the writable folders, and spelt as programs will look for them
    writable: list[Path]
    locked: list[Path]  # read-only, even inside a writable folder


def reach_of(context: ExecutionContext, read_only: Iterable[Path], repos: list[Path]) -> Reach:
    """`repos` are `.git` folders and files, whose hooks and config would run unconfined."""
    own = [context.working_directory, *context.allowed_paths]
    shared = list(filter(None, map(_shared_git_folder, repos)))
    writable = own + shared
    locked = [it for git in (*repos, *shared) for it in git_settings(git) if it.exists()]
    wanted = {*_system(), *_toolchains(context), *_pythons(context.working_directory)}
    present = {it for path in wanted if os.path.exists(path) for it in (path, path.resolve())}
    hidden = [context.working_directory, *homes()]
    readable = {
        part
        for path in present
        if not is_inside(path, writable)
        for part in _parts_apart_from(hidden, path)
    }
    locked = [it for it in locked if is_inside(it, writable) and it not in writable]
    return Reach(_outermost(readable), writable, [*read_only, *locked])


def homes() -> tuple[Path, ...]:
    return resolved_paths(["~", "/home", "/root"])


def folder_with_a_home(context: ExecutionContext) -> Path | None:
    """No confinement means anything in such a workspace."""
    folders = (context.working_directory, *context.allowed_paths)
    return next((it for it in folders if any(home.is_relative_to(it) for home in homes())), None)


def is_inside(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def toolchains_at_home() -> list[Path]:
    return [path for name in _TOOLCHAINS.split() if os.path.exists(path := Path.home() / name)]


def repositories(context: ExecutionContext) -> list[Path]:
    """The `.git` of each writable folder, and of the folders directly in it."""
    folders = (context.working_directory, *context.allowed_paths)
    return [git for folder in folders for git in _matching(folder, ".git", "*/.git")]


def git_settings(git: Path) -> Iterator[Path]:
    """What decides the programs that git runs, with links resolved."""
    if git.is_file():
        yield git.resolve()
        return
    for folder in (git, *_matching(git, "modules/*", "worktrees/*")):
        for name in ("hooks", "config", "config.worktree", "commondir", "gitdir"):
            yield (folder / name).resolve()
    if hooks := re.search(r'(?im)^\s*hooksPath\s*=\s*"?([^"\n]*[^"\s])', _text(git / "config")):
        yield (git.parent / os.path.expanduser(hooks[1])).resolve()


def _shared_git_folder(git: Path) -> Path | None:
    """The repository of which this is a worktree, if that says so too."""
    if not (pointer := _text(git)).startswith("gitdir: "):
        return None
    own = (git.parent / pointer.removeprefix("gitdir: ")).resolve()
    is_mutual = (own / _text(own / "gitdir")).resolve() == git
    shared = own.parent.parent
    return (
        shared if is_mutual and own.parent.name == "worktrees" and _text(shared / "HEAD") else None
    )


def _system() -> Iterator[Path]:
    yield from map(Path, _SYSTEM)
    yield from _matching(Path("/etc"), *_ETC.split())


def _toolchains(context: ExecutionContext) -> Iterator[Path]:
    yield from toolchains_at_home()
    variables = {**os.environ, **context.environment}
    roots = [variables.get(name, "") for name in TOOLCHAIN_VARIABLES]
    programs = variables.get("PATH", "").split(os.pathsep)
    own = (context.working_directory, *context.allowed_paths)
    for folder in {Path(os.path.normpath(it)) for it in roots + programs if os.path.isabs(it)}:
        if not is_inside(folder, own):  # where it could have been swapped for a link
            yield from (folder, folder.parent / "lib" / "node_modules")
            yield from _installation(folder.parent)


def _pythons(workspace: Path) -> Iterator[Path]:
    """The running one with its packages, and those that the project's virtualenvs link to."""
    yield Path(site.getusersitepackages())
    marks = _matching(workspace, "*/pyvenv.cfg", "*/.venv/pyvenv.cfg")
    for program in (Path(sys.executable), *(it.parent / "bin" / "python" for it in marks)):
        for _ in range(_MOST_LINKS):
            yield from _installation(program.parent.parent)
            if not os.path.islink(program):
                break
            program = Path(os.path.normpath(program.parent / os.readlink(program)))
    for prefix in (sys.prefix, sys.base_prefix):
        yield from _installation(Path(prefix))


def _installation(prefix: Path) -> list[Path]:
    """Its parts, if it is a Python's or a virtualenv's."""
    if not _matching(prefix, "pyvenv.cfg", "lib/python3*/os.py", "lib/pypy3*/os.py"):
        return []
    real = prefix.resolve()
    return [it for it in _matching(prefix, *_INSTALLED) if it.resolve().is_relative_to(real)]


def _parts_apart_from(hidden: list[Path], path: Path) -> Iterator[Path]:
    """A workspace may lie in such a folder as /usr/src, and what is beside it must not show."""
    real = path.resolve()
    if not (inside := [it for it in hidden if it.is_relative_to(real)]):
        yield path
    elif real not in hidden:
        is_beside = any(it.parent == real for it in inside)
        for child in _matching(path, *((*_INSTALLED, "local", "share") if is_beside else "*")):
            yield from _parts_apart_from(hidden, child)


def _outermost(paths: set[Path]) -> list[Path]:
    return sorted(path for path in paths if paths.isdisjoint(path.parents))


def _matching(folder: Path, *patterns: str) -> list[Path]:
    """Unlike `Path.glob`, this passes over what cannot be read."""
    root = escape(str(folder))
    return [Path(it) for each in patterns for it in glob(f"{root}/{each}", include_hidden=True)]


def _text(path: Path) -> str:
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return os.fsdecode(file.read(100_000)).strip().replace("\0", "")
    return ""
