"""What finished results say beyond the scoreboard: the lift, repeats and discoveries, value and segments."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Final

import numpy as np
import polars as pl

from hitstream.events import UNSCORED, Ranks
from hitstream.logs.fields.cells import split
from hitstream.models.registry import MODELS
from hitstream.scoreboard.breakdown import Flags, Hits
from hitstream.scoreboard.groups import Groups
from hitstream.scoreboard.statistics import both_scored, is_hit
from hitstream.scoreboard.summary import Breakdown, Lift, Role, Summary
from hitstream.scoreboard.wording import best_model

MOST_SEGMENTS: Final = 12
EMPTY, OTHERS = "(empty)", "(others)"


def break_down(
    summary: Summary,
    ranks: Mapping[str, Ranks],
    events: pl.DataFrame,
    groups: Groups,
    repeated: Flags,
    depth: int,
) -> Breakdown:
    """Retired models take no part, nor do events that Kafka no longer had."""
    retired = {name for name, model in summary["models"].items() if model["retired"]}
    ranks = {n: own for n, own in ranks.items() if n not in retired and summary["models"][n]["scored"]}
    best = best_model(summary["models"], summary["pairs"], retired)
    found = Breakdown(best=best, lift=None, repeats=None, discoveries=None, value=None, segments={})
    if best is None:
        return found
    found["lift"] = lift = _lift(summary, ranks, best)
    common = events["user"].is_not_null().to_numpy()
    for own in ranks.values():
        common = common & (own != UNSCORED)
    if not common.any():
        return found
    hits = Hits({name: is_hit(own[common], depth) for name, own in ranks.items()}, groups[common])
    parts = hits.parts({"repeats": repeated[common], "discoveries": ~repeated[common]})
    found["repeats"], found["discoveries"] = parts.values()
    for cells in events:
        kind, _, name = cells.name.partition(".")
        if kind == "value":
            found["value"] = hits.value(name, cells.fill_null(0).to_numpy()[common], lift and lift["against"])
        elif kind == "segment":
            found["segments"][name] = hits.segments(_segments(cells.filter(common), groups[common]), best)
    return found


def _lift(summary: Summary, ranks: Mapping[str, Ranks], best: str) -> Lift | None:
    """Over the incumbent, else the best baseline, else the closest rival."""
    pairs = {
        pair["b"] if pair["a"] == best else pair["a"]: pair
        for pair in summary["pairs"]
        if best in (pair["a"], pair["b"]) and pair["scored"]
    }
    if not pairs:
        return None

    def role(name: str) -> Role:
        model = summary["models"][name]
        # By its place in the list, since importing a model would load the compiler.
        baseline = MODELS.get(model["kind"], "").startswith("baselines.")
        return "incumbent" if model["incumbent"] else "baseline" if baseline else "runner-up"

    signs = {name: 1 if pair["a"] == best else -1 for name, pair in pairs.items()}
    against = min(
        pairs,
        key=lambda name: (
            ["incumbent", "baseline", "runner-up"].index(role(name)),
            signs[name] * (pairs[name]["difference"] or 0),
        ),
    )
    pair, both = pairs[against], both_scored(ranks[best], ranks[against])
    ours, theirs = (float(is_hit(ranks[name][both], pair["cutoff"]).mean()) for name in (best, against))
    bounds = sorted(signs[against] * bound for bound in pair["interval"] or ())
    return Lift(
        against=against,
        role=role(against),
        cutoff=pair["cutoff"],
        scored=pair["scored"],
        hit_rate=ours,
        against_hit_rate=theirs,
        lift=ours / theirs - 1 if theirs else None,
        interval=[max(bound / theirs, -1) for bound in bounds] if bounds and theirs else None,
        winner=pair["winner"],
    )


def _segments(cells: pl.Series, groups: Groups) -> dict[str, Flags]:
    """The largest first. An event with several values is in the segment of each."""
    by_cell = pl.DataFrame({"cell": cells, "group": groups}).drop_nulls().group_by("cell")
    counted = by_cell.agg(pl.len(), low=pl.min("group"), high=pl.max("group"))
    values = list(map(split, counted["cell"].to_list()))
    sizes: Counter[str] = Counter()
    holders: defaultdict[str, set[int]] = defaultdict(set)
    for own, (count, low, high) in zip(values, counted.drop("cell").iter_rows(), strict=True):
        for value in set(own):
            sizes[value] += count
            holders[value] |= {low, high}
    # Among many values, one that a single user has may name them, as an e-mail address does.
    shown = [value for value in sizes if len(holders[value]) > 1 or len(sizes) <= MOST_SEGMENTS]
    largest = sorted(shown, key=lambda value: (-sizes[value], value))[:MOST_SEGMENTS]
    codes = counted["cell"].to_physical().to_numpy()
    none = int(codes.max(initial=0)) + 1
    places = cells.to_physical().fill_null(none).to_numpy()

    def having(flags: list[bool], empty: bool = False) -> Flags:
        by_code = np.full(none + 1, empty)
        by_code[codes] = flags
        return by_code.take(places)

    found = {value: having([value in own for own in values]) for value in largest}
    rest = {
        OTHERS: having([bool(own) and found.keys().isdisjoint(own) for own in values]),
        EMPTY: having([not own for own in values], empty=True),
    }
    return found | {name + "*" * (name in found): flags for name, flags in rest.items() if flags.any()}
