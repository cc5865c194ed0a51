"""`kerasrepr cache`"""

import time
from dataclasses import asdict

import click

from .console import print_json, print_table
from .options import json_option


@click.command("cache")
@click.argument("kinds", nargs=-1, metavar="[KIND]...")
@click.option("--clear", is_flag=True, help="Delete the entries. Weights stay unless KIND names them.")
@json_option
def command(kinds: tuple[str, ...], clear: bool, as_json: bool) -> None:
    """List or clear what is kept on disk between runs.

    KIND is pixels, audit, features, tfds or weights. KERASREPR_CACHE=FOLDER moves the cache,
    KERASREPR_CACHE=off turns it off, and KERASREPR_CACHE_GB limits its size.
    """
    from kerasrepr.caches import COMPUTED, KINDS, cache_entries, clear_cache, size_limit
    from kerasrepr.files import cache_folder

    folder, limit = cache_folder(), size_limit()
    entries = clear_cache(kinds or COMPUTED) if clear else cache_entries(kinds or KINDS)
    total = _size(sum(entry.size for entry in entries))
    if as_json:
        listed = [{**asdict(entry), "path": str(entry.path)} for entry in entries]
        print_json({"folder": str(folder), "limit": limit, "cleared" if clear else "entries": listed})
    elif clear:
        click.echo(f"Deleted {total} from {folder}.")
    else:
        if entries:
            rows = ([entry.kind, _size(entry.size), _date(entry.used), entry.path.name] for entry in entries)
            print_table(["Kind", "Size", "Last used", "Name"], rows)
        click.echo(
            f"{total} in {folder}. " + (f"The limit is {_size(limit)}." if limit else "The cache is off.")
        )


def _size(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def _date(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))
