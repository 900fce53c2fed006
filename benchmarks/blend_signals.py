"""The hit rates of docs/blend.md. They do not depend on the machine's load, so `make bench` leaves them out."""

import hitstream
from benchmarks.harness import REAL_LOGS, table
from benchmarks.offline import loaded
from hitstream.models.blend.model import BlendSettings

SIGNALS = [name for name, field in BlendSettings.model_fields.items() if field.annotation is bool]


def hit_rates(log, specs, **options):
    models = hitstream.evaluate(log, specs, progress=False, **options).summary()["models"]
    return [model["hit_rate"] for model in models.values()]


def main():
    specs, columns = ["blend", *(f"blend,{signal}=false" for signal in SIGNALS)], []
    for log in REAL_LOGS:
        whole, *others = hit_rates(loaded(log), specs)
        columns.append([f"{other['20'] - whole['20']:+.4f}" for other in others])
    table(
        "blend without", ["", *REAL_LOGS], zip((f"`{signal}`" for signal in SIGNALS), *columns, strict=True)
    )


if __name__ == "__main__":
    main()
