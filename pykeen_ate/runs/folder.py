"""A run's folder: written whole or not at all, and checked before it is read."""

import contextlib
import hashlib
import importlib.metadata
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pykeen_ate.errors import InputError
from pykeen_ate.storage import PREVIOUS, clear_abandoned_work, work_folder

__all__ = ["check_destination", "check_run", "new_run", "read_json", "write_json"]

MANIFEST, FORMAT, FORMAT_VERSION = "run.json", "pykeen_ate run", 3


def read_json(path: Path) -> Any:
    """Read a UTF-8 JSON file."""
    return json.loads(path.read_text(encoding="utf-8"))


def write_json(path: Path, content: Any) -> None:
    """Write a JSON file for people to read too."""
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def check_destination(path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
    """Give the absolute path of a new run, or say why it cannot be written there."""
    path = Path(path).expanduser().resolve()
    clear_abandoned_work(path)
    _check_free(path, overwrite=overwrite)
    return path


def _check_free(path: Path, *, overwrite: bool) -> None:
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        if not _read_manifest(path):
            raise InputError(f"{path} exists and is not a run, so it is never replaced. Choose another path.")
        if not overwrite:
            raise InputError(f"{path} already holds a run. Choose another path, or pass --overwrite (overwrite=True).")
    if path == Path.cwd():
        raise InputError("A run takes the place of its folder, which cannot be the current one. Name a new folder.")
    parent = next(parent for parent in path.parents if parent.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: {parent} is not a folder that you may write to.")


@contextlib.contextmanager
def new_run(path: str | os.PathLike[str], *, overwrite: bool = False) -> Iterator[Path]:
    """Yield an empty folder, which gets a manifest and becomes ``path`` only if the block ends without an error."""
    path = check_destination(path, overwrite=overwrite)
    with work_folder(path) as work:
        draft = work / "draft"
        draft.mkdir()
        yield draft
        files = {name: _checksum(draft / name) for name in _list_files(draft)}
        versions = {package: importlib.metadata.version(package) for package in ("pykeen_ate", "pykeen", "torch")}
        manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, "written_by": versions, "files": files}
        write_json(draft / MANIFEST, manifest)
        _check_free(path, overwrite=overwrite)  # another process may have written there meanwhile
        if path.exists():
            _keep_users_files(path, draft)
            path.rename(work / PREVIOUS)
        draft.rename(path)


def _keep_users_files(old: Path, new: Path) -> None:
    ours = {MANIFEST, *(name.split("/")[0] for name in _read_manifest(old).get("files", ()))}
    for entry in old.iterdir():
        if entry.name in ours or (new / entry.name).exists():
            continue
        if entry.is_dir() and not entry.is_symlink():
            shutil.copytree(entry, new / entry.name, symlinks=True)
        else:
            shutil.copy2(entry, new / entry.name, follow_symlinks=False)


def check_run(path: str | os.PathLike[str]) -> tuple[Path, set[str]]:
    """Give the absolute path of a run and the names of its files, all of which are as they were written."""
    path = Path(path).expanduser().resolve()
    if not path.exists():  # a process may have been killed while it replaced the run
        clear_abandoned_work(path)
    if not (path / MANIFEST).is_file():
        problem = f"is not a run: it has no {MANIFEST}" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Make a run with `pykeen-ate train` or pykeen_ate.save.")
    manifest = _read_manifest(path)
    version, files = manifest.get("format_version"), manifest.get("files")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this pykeen_ate reads up to {FORMAT_VERSION}. Please upgrade."
        )
    if version not in range(1, FORMAT_VERSION + 1) or not isinstance(files, dict):
        raise _damaged(path, f"{MANIFEST} cannot be read")
    # Only names found by walking the folder are opened, so a manifest cannot point outside it.
    present = _list_files(path)
    if missing := sorted(files.keys() - present):
        raise _damaged(path, f"{missing[0]!r} is missing")
    for name in present:
        if name not in files and not (name.startswith("resources") and "/." not in name):
            continue
        if (path / name).is_symlink() or not (path / name).is_file():
            raise _damaged(path, f"{name!r} is a link or a special file")
        if files.get(name) != _checksum(path / name):
            raise _damaged(path, f"{name!r} is not as it was saved")
    return path, set(files)


def _damaged(path: Path, reason: str) -> InputError:
    return InputError(f"The run {path} is damaged: {reason}. Copy it again from its source, or train again.")


def _read_manifest(path: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, RecursionError):
        manifest = read_json(path / MANIFEST)
        if isinstance(manifest, dict) and manifest.get("format") == FORMAT:
            return manifest
    return {}


def _list_files(folder: Path) -> list[str]:
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
