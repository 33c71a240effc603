"""`turnfold inspect`: a log as a page to step through."""

from pathlib import Path

import click

from ..api.logfiles import write_whole
from ..inspector import page
from .common import note, store_option
from .sources import is_file, moments_until, read_source, refuse_to_overwrite


@click.command()
@click.argument("source")
@click.option("-o", "--output", metavar="FILE.html", required=True, help="The page to write.")
@store_option
def inspect(source: str, output: str, store: str) -> None:
    """Write one offline page that steps through SOURCE, a .jsonl file or an id.

    It shows the transcript, the state, the decision and the request at each event.
    """
    refuse_to_overwrite(output, source, store)
    moments = moments_until(read_source(source, store))
    title = Path(source).name if is_file(source) else source
    write_whole(Path(output), [page(moments, title).encode()])
    note(f"Wrote {output}. Open it in a browser.")
