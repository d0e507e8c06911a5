"""Where a command's table or export goes: to standard output, or into a file."""

import dataclasses
import functools
import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pykeen_ate.cli.shared import PATH, overwrite_option
from pykeen_ate.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Output", "out_option", "table_option"]

#: A program that opens a file with such an ending expects something else than the text that we write.
_OTHER_FORMATS = {".xlsx", ".xls", ".ods", ".parquet", ".json", ".jsonl", ".html", ".gz", ".bz2", ".xz", ".zip"}


@dataclasses.dataclass(frozen=True)
class Output:
    """A file, which is written whole and in UTF-8, or standard output if ``path`` is ``None``."""

    path: Path | None = None

    @classmethod
    def checked(cls, path: Path | None, *, overwrite: bool) -> "Output":
        """Refuse a file that cannot or must not be written, before the command starts its work."""
        if path is None or str(path) == "-":
            return cls()
        file = path.expanduser().resolve()
        if path.suffix.lower() in _OTHER_FORMATS:
            raise InputError(f"This command writes plain text, and not {path.suffix}. Name a .tsv or .csv file.")
        if file.exists() and not file.is_file():
            raise InputError(f"{path} exists and is not a plain file. Name a file.")
        if file.exists() and any(other.exists() and file.samefile(other) for other in _other_paths(path)):
            raise InputError(f"{path} is also read by this command, so it is never replaced. Choose another path.")
        if file.exists() and not overwrite:
            raise InputError(f"{path} exists already. Choose another path, or pass --overwrite.")
        return cls(file)

    @property
    def is_terminal(self) -> bool:
        """Whether a person reads the output at once."""
        return self.path is None and sys.stdout.isatty()

    def write_text(self, text: str) -> None:
        """Write text as UTF-8, with its line ends as they are."""
        from pykeen_ate.storage import atomic_file

        if self.path is None:
            click.echo(text.encode(), nl=False)
            return
        with atomic_file(self.path) as draft:
            draft.write_bytes(text.encode())
        click.echo(f"Wrote {self.path}", err=True)

    def write_table(self, table: "pd.DataFrame") -> None:
        """Align a table for a terminal. Otherwise write it as TSV, or as CSV if the file's name ends in ``.csv``."""
        from pykeen_ate.curation.common.tables import export_table, format_table

        if self.is_terminal:
            click.echo(format_table(table))
            return
        is_csv = self.path is not None and self.path.suffix.lower() == ".csv"
        text = io.StringIO()
        export_table(table, text, separator="," if is_csv else "\t")
        self.write_text(text.getvalue())


def _other_paths(own: Path) -> list[Path]:
    """List the paths among the running command's other arguments."""
    paths = []
    for value in click.get_current_context().params.values():
        values = value if isinstance(value, tuple) else [value]
        paths += [path.expanduser() for path in values if isinstance(path, Path) and path is not own]
    return paths


def out_option(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command ``--out`` and ``--overwrite``, and call it with an :class:`Output` as ``output``."""

    @click.option("--out", type=PATH, metavar="FILE", help="Write to this file, and not to standard output.")
    @overwrite_option
    @functools.wraps(command)
    def call(*, out: Path | None, overwrite: bool, **options: Any) -> None:
        command(output=Output.checked(out, overwrite=overwrite), **options)

    return call


#: For a command that prints a table, and whose ``--out`` names a folder.
table_option = click.option(
    "--table", type=PATH, metavar="FILE", help="Write the table to this file, and not to standard output."
)
