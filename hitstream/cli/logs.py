"""`describe` and `generate`."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from hitstream.cli.options.log import LogPath, ReadOptions
from hitstream.errors import HitstreamError

Shape = Literal["lastfm", "palco", "nowplaying", "renttherunway", "epinions"]
PARTS = {
    "context": "context",
    "item_attributes": "item attribute",
    "user_attributes": "user attribute",
    "type": "event type",
    "served": "served list",
}


def describe(
    log: LogPath,
    reading: ReadOptions,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")] = False,
) -> None:
    """Show how a log's columns are read, and what is in it."""
    from hitstream.logs.describe import describe as figures_of

    figures = figures_of(reading.read(log))
    if as_json:
        print(json.dumps(figures, indent=2))
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from hitstream.cli.terminal.tables import plain

    console = Console()
    console.print(
        Text(plain(f"{figures['reading']['source']}, read as {figures['reading']['format']}")), soft_wrap=True
    )
    for header, rows in (
        (("Column", "Read as"), _columns(figures)),
        (("Figure", "Value"), _figures(figures)),
    ):
        table = Table(box=None, pad_edge=False)
        for title in header:
            table.add_column(title, overflow="fold")
        for row in rows:
            table.add_row(*(Text(plain(cell)) for cell in row))
        console.print("", table)


def _columns(figures: dict[str, Any]) -> list[tuple[str, str]]:
    columns = figures["reading"]["columns"]
    user, *fallbacks = columns["user"]
    rows = [(user, "user"), *((name, "user, where there is none yet") for name in fallbacks)]
    further = columns.get("fallbacks", {})
    rows += [
        (columns["item"], "item"),
        *((name, "item, where there is none yet") for name in further.get("item", ())),
    ]
    if columns["time"]:
        epoch = datetime.fromtimestamp(0, UTC)
        first, last = (epoch + timedelta(seconds=figures[end]) for end in ("first_time", "last_time"))
        sources = filter(None, [*columns["time"], columns.get("offset")])
        rows.append((" + ".join(sources), f"time, {first:%Y-%m-%d %X} to {last:%Y-%m-%d %X} UTC"))
    if columns["rating"]:
        rows.append((columns["rating"], "rating"))
    for column, source in columns["details"].items():
        detail, _, name = column.partition(".")
        values = f" {name!r}, {figures['values'][column]:,} values" if name else ""
        rows.append((" or ".join([source, *further.get(column, ())]), PARTS[detail] + values))
    leaks, unused = figures["reading"]["left_out"], figures["reading"]["unused_columns"]
    return rows + [(name, "left out as a leak" if name in leaks else "not used") for name in unused]


def _figures(figures: dict[str, Any]) -> list[tuple[str, str]]:
    reading, best = figures["reading"], figures["best_hit_rate"]
    sparsity, paper = f"{figures['sparsity']:.6%}", figures["paper_sparsity"]
    if paper is not None and f"{paper:.6%}" != sparsity:
        sparsity += f" ({paper:.6%} with repeats, as the paper counts)"
    aside = {"Bad rows skipped": reading["skipped_rows"], "Notices": figures["notices"]}
    aside |= {f"Removed by {option}": count for option, count in reading["filtered_rows"].items()}
    return [
        *(
            (name.replace("_", " ").capitalize(), f"{figures[name]:,}")
            for name in ("events", "users", "items", "attribute_values")
        ),
        ("Sparsity", sparsity),
        ("Repeats", f"{figures['repeat_share']:.1%} of events have a user and item that met before"),
        ("Heaviest user", f"{figures['heaviest_user_share']:.1%} of events"),
        ("Equal times", f"{figures['equal_time_share']:.1%} of events have the time of the one before"),
        (
            "Best hit rate",
            "none: no user comes back" if best is None else f"{best:.4f}, as new items are misses",
        ),
        *((name, f"{count:,}") for name, count in aside.items() if count),
    ]


def _count(help: str) -> Any:
    return typer.Option(help=help, metavar="N", min=1, max=2**31 - 1)


def generate(
    file: Annotated[Path, typer.Argument(help="Ends in .csv, .tsv, .jsonl or .parquet, and perhaps .gz.")],
    events: Annotated[int | None, _count("Events: 200,000 by default.")] = None,
    users: Annotated[int | None, _count("Users: 2,000 by default.")] = None,
    items: Annotated[int | None, _count("Items: 3,000 by default.")] = None,
    categories: Annotated[int | None, _count("Values of the item attribute: 40 by default.")] = None,
    shape: Annotated[
        Shape | None, typer.Option(help="Take the four sizes from one of the paper's logs.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same log.")] = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a synthetic log in which tastes shift midway."""
    if file.exists() and not overwrite:
        raise HitstreamError(f"{file} exists. Choose another name, or replace it with --overwrite.")
    from hitstream.logs import generate as synthetic

    given = {"events": events, "users": users, "items": items, "categories": categories}
    sizes = (synthetic.SHAPES[shape] if shape else {}) | {name: n for name, n in given.items() if n}
    frame = synthetic.generate(seed=seed, **sizes)
    synthetic.write_frame(frame, file)
    print(f"Wrote {len(frame):,} synthetic events to {file}.")
