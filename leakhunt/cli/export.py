"""The command that writes a snapshot for other tools."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from leakhunt.cli.options import SOURCE, source_options
from leakhunt.errors import LeakhuntError

FORMATS = ("heapsnapshot", "folded", "parquet")


@click.command()
@click.argument("source", type=SOURCE)
@click.option("--format", "format_", type=click.Choice(FORMATS), required=True, help="See below.")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), required=True, help="The file to write; for parquet, the folder."
)
@source_options
def export(source: int | Path, format_: str, output: Path, **how: Any) -> None:
    """Write a snapshot in another tool's format.

    SOURCE is a process id, a snapshot file or a core file.

    \b
    heapsnapshot  for Chrome DevTools and memlab
    folded        for flamegraph.pl and speedscope
    parquet       objects.parquet and edges.parquet, for DuckDB and Spark
    """
    from leakhunt.cli.sources import open_heap
    from leakhunt.files import require_writable
    from leakhunt.report.terminal import say

    writer = import_module(f"leakhunt.report.exports.{format_}")
    is_folder = format_ == "parquet"
    if is_folder and os.path.isfile(output):
        raise LeakhuntError(f"Cannot make the folder {output}: a file has that name.", "Give -o another name.")
    require_writable(output / "objects.parquet" if is_folder and os.path.isdir(output) else output)
    if isinstance(source, Path) and source.exists() and output.exists() and output.samefile(source):
        raise LeakhuntError(f"{output} is the snapshot itself.", "Give -o another name.")
    writer.write(open_heap(source, **how), output)
    say(f"Wrote {output}.", stderr=True)
