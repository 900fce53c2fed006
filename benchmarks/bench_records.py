"""Reading records: JSON Lines beside the same log as CSV, and the presets beside decoding alone."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from benchmarks.harness import best_of, measure, table, target
from hitstream.logs.generate import generate
from hitstream.logs.live import RecordReader, settle
from hitstream.logs.options import LogOptions
from tests.logs.trackers import RECORDS, START

READ = "import sys, hitstream; hitstream.read_log(sys.argv[1])"


def main(events=3_000_000, records=5000):
    with TemporaryDirectory() as folder:
        files(Path(folder), events)
    presets(records)


def files(folder, events):
    frame = generate(events, users=events // 100, items=events // 200)
    frame.write_csv(folder / "log.csv")
    frame.write_ndjson(folder / "log.jsonl")
    csv, lines = (measure([sys.executable, "-c", READ, folder / name]) for name in ("log.csv", "log.jsonl"))
    rows = [(form, usage.cpu, usage.megabytes) for form, usage in (("CSV", csv), ("JSON Lines", lines))]
    table(f"Reading a log of {events:,} events", ["Form", "CPU seconds", "Peak memory, MB"], rows)
    target("JSON Lines' peak memory, against CSV's", lines.megabytes / csv.megabytes, at_most=1.5)


def presets(count):
    """The reader alone. `bench_relay` has the whole relay, with Kafka."""
    rows = []
    for name, record in RECORDS.items():
        options, values = LogOptions(preset=name), [orjson.dumps(record(n)) for n in range(count)]
        read = partial(
            RecordReader(settle(options, values), options).read, values, [0.0] * count, START + count
        )
        bare = best_of(9, lambda values=values: all(map(orjson.loads, values)))
        rows.append((name, bare / count * 1e6, best_of(9, read) / count * 1e6))
    table("A tracker's records into events, µs a record", ["Preset", "Decoding alone", "Reader"], rows)
