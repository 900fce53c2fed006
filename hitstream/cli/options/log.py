"""The options that say how to read a log."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hitstream.errors import as_flags
from hitstream.logs.options import LogOptions

if TYPE_CHECKING:
    from hitstream.logs.log import Log

LogPath = Annotated[
    Path, typer.Argument(metavar="LOG", help="A CSV, TSV, JSON Lines or Parquet file, or a folder of them.")
]


def _column(help: str) -> Any:
    return typer.Option(help=help, metavar="COLUMN", rich_help_panel="Columns of the log")


def _reading(help: str, metavar: str | None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Reading the log")


def _part(help: str, metavar: str = "N") -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Part of the log")


SampleUsers = Annotated[
    str | None,
    _part("Keep a share of the users, such as 5%, by a hash; in a file, also a number of them.", "N|N%"),
]
SampleSeed = Annotated[int, _part("The seed of --sample-users.")]


@dataclass(frozen=True)
class ReadOptions:
    user: Annotated[
        list[str] | None, _column("The user. Repeat it to fall back on another column, such as the session.")
    ] = None
    item: Annotated[
        list[str] | None,
        _column("The item; items[].id gives an event for each. Of several, the first that a record has."),
    ] = None
    time: Annotated[
        str | None,
        _column("The time; also date,clock or date,offset:ms. Without one, the file's order is the order."),
    ] = None
    context: Annotated[
        list[str] | None,
        _column("Known before the choice; also hour or weekday. Repeats; or none. Default: ctx_*."),
    ] = None
    item_attribute: Annotated[
        list[str] | None, _column("Describes the item. Repeats; or none. Default: item_*.")
    ] = None
    user_attribute: Annotated[
        list[str] | None, _column("Describes the user. Repeats; or none. Default: user_*.")
    ] = None
    type: Annotated[str | None, _column("The event's type, for --learn-on and --score-on.")] = None
    served: Annotated[str | None, _column("The list that production served, for the model logged.")] = None
    rating: Annotated[str | None, _column("The rating, for --min-rating.")] = None

    preset: Annotated[
        str | None, _reading("A tracker's e-commerce events: segment, ga4 or snowplow.", "NAME")
    ] = None
    missing: Annotated[
        list[str] | None,
        _reading("This text is an empty cell. Repeats. With none, every text is a value.", "TEXT"),
    ] = None
    format: Annotated[
        str | None, _reading("Such as csv, jsonl, parquet, movielens or lastfm, if not recognised.", "NAME")
    ] = None
    header: Annotated[str | None, _reading("Names for the columns of a file without a header.", "A,B,…")] = (
        None
    )
    encoding: Annotated[str, _reading("The text's encoding, such as cp1252 or utf-16.", "NAME")] = "utf-8"
    time_format: Annotated[
        str | None, _reading("Such as '%d/%m/%Y %H:%M', or s, ms, us, ns, excel.", "FORMAT")
    ] = None
    skip_bad_rows: Annotated[
        bool, _reading("Count rows that cannot be read, and go on.", None, "--skip-bad-rows")
    ] = False
    items: Annotated[Path | None, _reading("A table of the items' attributes.", "FILE")] = None
    users: Annotated[Path | None, _reading("A table of the users' attributes.", "FILE")] = None
    notices: Annotated[
        Path | None, _reading("A table of time, kind (unavailable, available, erase) and id.", "FILE")
    ] = None

    min_rating: Annotated[float | None, _part("Keep events with at least this rating.", "RATING")] = None
    min_user_events: Annotated[int, _part("Keep users with at least this many events.")] = 1
    min_item_events: Annotated[int, _part("Keep items with at least this many events.")] = 1
    sample_users: SampleUsers = None
    sample_seed: SampleSeed = 0
    limit: Annotated[int | None, _part("Keep the first events, in time order.")] = None

    @as_flags(LogOptions)
    def options(self) -> LogOptions:
        return LogOptions(**asdict(self))

    def read(self, path: Path, options: LogOptions | None = None) -> Log:
        from hitstream.logs.read import read_log

        log = read_log(path, options or self.options())
        for remark in log.reading["remarks"]:
            print(remark, file=sys.stderr)
        return log


def _breakdown(help: str) -> Any:
    return typer.Option(help=help, metavar="COLUMN", rich_help_panel="Output")


ValueColumn = Annotated[str | None, _breakdown("Also weigh hits by this number, such as the revenue.")]
SegmentColumns = Annotated[
    list[str] | None, _breakdown("Also split hit rates by this column, or by hour or weekday. Repeats.")
]


@dataclass(frozen=True)
class BreakdownReadOptions(ReadOptions):
    """For the commands that end with results."""

    value: ValueColumn = None
    segment: SegmentColumns = None
