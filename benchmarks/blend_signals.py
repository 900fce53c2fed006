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
        (early,) = hit_rates(loaded(log, 30_000), ["blend"])
        figures = [f"{figure:.4f}" for figure in (whole["20"], whole["1"], early["20"])]
        columns.append(figures + [f"{other['20'] - whole['20']:+.4f}" for other in others])
    names = ["HitRate@20", "HitRate@1", "@20, first 30,000", *(f"without `{signal}`" for signal in SIGNALS)]
    table("blend", ["", *REAL_LOGS], zip(names, *columns, strict=True))


if __name__ == "__main__":
    main()
