"""How every command reports errors, warnings and its stages."""

import contextlib
import errno
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from pykeen_ate.errors import InputError

__all__ = ["Commands"]

#: The loggers whose every line is shown: each stage that has ended, and the choice of an encoder.
_REPORTING_LOGGERS = ("pykeen_ate.progress", "pykeen_ate.text.resolve")

_CAUSES = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "your disk quota is used up",
    errno.EFBIG: "the file would be larger than this system allows",
    errno.EROFS: "the file system is read-only",
    errno.EACCES: "you lack the permission",
}
#: The variables that move a cache, the most specific first, and where in the home folder each points by default.
_CACHE_HOMES = {"PYKEEN_ATE_HOME": None, "PYKEEN_HOME": None, "PYSTOW_HOME": ".data", "HF_HOME": ".cache/huggingface"}


def _advise(error: click.UsageError) -> str:
    if error.ctx is not None and error.ctx.info_name == "train" and "extra argument" in error.message:
        return f"{error.message}. Give a table of names and descriptions with --entities."
    return error.format_message()


def _describe(error: OSError) -> str:
    if error.errno is None and isinstance(error.__cause__, OSError):  # PyStow words it anew, without the path
        error = error.__cause__
    cause = _CAUSES.get(error.errno or 0)
    if not isinstance(error.filename, str | os.PathLike):
        return f"Cannot write: {cause}." if cause and error.errno != errno.EACCES else str(error)
    path = Path(error.filename)
    message = f"Cannot use {path}: {cause or error.strerror}."
    for variable, default in _CACHE_HOMES.items():
        home = os.environ.get(variable) or (default and Path.home() / default)
        # Making the cache's folder can fail at one of its parents.
        if cause and home and (path.is_relative_to(home) or Path(home).is_relative_to(path)):
            return f"{message} To keep the cache elsewhere, set {variable} to another folder."
    return message


@contextlib.contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except (BrokenPipeError, click.exceptions.NoArgsIsHelpError):
        raise
    except click.UsageError as error:  # without a context, click prints no usage text
        raise click.UsageError(" ".join(_advise(error).split())) from error
    except (InputError, OSError) as error:
        message = _describe(error) if isinstance(error, OSError) else str(error)
        raise click.ClickException(" ".join(message.splitlines())) from error


class _Lines(logging.Handler):
    """Writes our warnings and stages, and any library's errors, to standard error, above a bar that is running."""

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name in _REPORTING_LOGGERS:
            return True
        return record.levelno >= (logging.WARNING if record.name.startswith("pykeen_ate") else logging.ERROR)

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = "" if record.name in _REPORTING_LOGGERS else "Warning: "
        with contextlib.suppress(OSError):  # a log that cannot be written must not end the work
            tqdm.write(prefix + self.format(record), file=sys.stderr)
            sys.stderr.flush()


@contextlib.contextmanager
def _own_lines_only() -> Iterator[None]:
    for variable in ("TRANSFORMERS_VERBOSITY", "HF_HUB_VERBOSITY"):
        os.environ.setdefault(variable, "error")
    with contextlib.ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings(action=None if sys.warnoptions else "ignore"))
        logging.root.addHandler(handler := _Lines())
        undo.callback(logging.root.removeHandler, handler)
        for logger in map(logging.getLogger, _REPORTING_LOGGERS):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.INFO)
        yield


class Commands(click.Group):
    """Writes UTF-8, turns a mistake into one line, and shows no warnings but ours."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # On Windows, a pipe or a file would get the locale's code page, which lacks most of the world's letters.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        with _one_line_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _one_line_errors(), _own_lines_only():
            return super().invoke(ctx)
