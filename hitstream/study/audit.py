"""Can I believe this number? The same models run again with one thing changed at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from inspect import signature
from statistics import fmean, stdev
from typing import Any, Final

from hitstream.errors import HitstreamError
from hitstream.evaluation.evaluate import compare
from hitstream.evaluation.leaks import context_kappas, find_leaks, source_column
from hitstream.evaluation.results import Results
from hitstream.evaluation.workers import Pass, Workers
from hitstream.events import DETAILS
from hitstream.logs.log import Log
from hitstream.models.specs import Spec, parse_spec
from hitstream.protocol import Protocol
from hitstream.scoreboard.summary import ModelSummary
from hitstream.study.variants import with_noise, with_only, with_ties_shuffled

Figures = dict[str, Any]
FADING: Final = "popular,half_life=5000,name=fading-popular"
IN_CONTEXT: Final = "popular-in-context,half_life=5000"
BASELINES: Final = (FADING, IN_CONTEXT, "repeat", "markov", "itemknn")
NOISES: Final = {"context": ("context",), "attributes": ("item_attributes", "user_attributes")}
# Order matters if shuffling moves a hit rate by more than this share of it, and more than chance would.
MATERIAL_SHARE: Final = 0.05
STANDARD_ERRORS: Final = 3


class Auditor:
    """Its figures are hit rates at the largest cutoff. A run that fails has None, and is noted in `failed`."""

    def __init__(self, log: Log, protocol: Protocol, workers: Workers) -> None:
        self.log, self.protocol, self.workers = log, protocol, workers
        self.failed: dict[str, str] = {}

    def audit(self, specs: Sequence[Spec], seeds: int) -> Figures:
        every = [*specs, *self._missing_baselines(specs)]
        self.workers.say("Running the models and the baselines.")
        results, _ = compare(self.log, every, self.protocol, self.workers)
        self.failed |= results.failed
        summary, depth = results.summary(), self.protocol.depth
        rates = {
            name: rate
            for name, model in results.models.items()
            if (rate := model.hit_rate(depth)) is not None
        }
        specs, every = ([spec for spec in group if spec.name in rates] for group in (specs, every))
        if not specs:
            raise HitstreamError(
                results.failure() if results.failed else "No event is scored, so there is nothing to audit."
            )
        spreads = self.seeds(specs, rates, seeds)
        order = self.order(every, summary["models"], rates, spreads)
        noise = self.noise(specs, rates)
        baselines = {spec.name: rates[spec.name] for spec in every if spec.baseline}
        best = max(baselines, key=baselines.__getitem__, default=None)
        against = _against(results, [spec.name for spec in specs], best)
        return {
            **{
                key: summary[key]
                for key in (
                    "format",
                    "events",
                    "protocol",
                    "leaks",
                    "leak_kappas",
                    "fingerprint",
                    "reading",
                    "version",
                )
            },
            "cutoff": depth,
            "models": {
                name: summary["models"][name]
                | {"noise": noise[name], "seeds": spreads.get(name), "against_baseline": against.get(name)}
                for name in (spec.name for spec in specs)
            },
            "baselines": baselines,
            "best_baseline": best,
            "order": order,
            "context": self.context(),
            "failed": self.failed,
        }

    def noise(self, specs: Sequence[Spec], rates: Mapping[str, float]) -> dict[str, Figures]:
        """For each model, what noise costs it in the context and in the attributes, where it reads them."""
        found: dict[str, Figures] = {spec.name: {} for spec in specs}
        for what, details in NOISES.items():
            present = {detail for detail in details if self.log.columns(detail)}
            if readers := [spec for spec in specs if present & _reads(spec)]:
                noisy = with_noise(
                    self.log, [column for detail in details for column in self.log.columns(detail)]
                )
                for spec, rate in zip(
                    readers, self._rates(f"with random {what}", noisy, readers), strict=True
                ):
                    if rate is not None:
                        original = rates[spec.name]
                        found[spec.name][what] = {
                            "original": original,
                            "noisy": rate,
                            "drop": original - rate,
                        }
        return found

    def context(self) -> Figures:
        """Each context column's κ and, if it leaks, what counting gets with that column alone and with none."""
        leaks, kappas = find_leaks(self.log), context_kappas(self.log)
        # Which context values are known must not change which events are scored.
        protocol = (
            replace(self.protocol, score="known-user") if self.protocol.score == "known-context" else None
        )
        found: Figures = {}
        for column in self.log.columns("context"):
            name = source_column(self.log, column)
            found[name] = {"kappa": kappas[name], "leaks": name in leaks}
            if name in leaks:
                specs, log = (
                    [parse_spec(IN_CONTEXT), parse_spec(FADING)],
                    with_only(self.log, {column: column}),
                )
                alone, without = self._rates(f"with {name!r} alone", log, specs, protocol)
                found[name] |= {"alone": alone, "without": without}
        return found

    def order(
        self,
        specs: Sequence[Spec],
        models: Mapping[str, ModelSummary],
        rates: Mapping[str, float],
        spreads: Figures,
    ) -> Figures:
        """The hit rates with events of equal time shuffled."""
        tied = int((self.log.frame["time"].diff() == 0).sum())
        shuffled = (
            self._rates("with equal times shuffled", with_ties_shuffled(self.log), specs) if tied else []
        )
        found = {}
        for name, rate in zip((spec.name for spec in specs), shuffled, strict=False):
            if rate is not None:
                original, mean = rates[name], (rates[name] + rate) / 2
                sampling = (mean * (1 - mean) / models[name]["scored"]) ** 0.5
                chance = 2**0.5 * max(sampling, spreads.get(name, {}).get("sd", 0))
                matters = abs(rate - original) > max(MATERIAL_SHARE * original, STANDARD_ERRORS * chance)
                found[name] = {
                    "original": original,
                    "shuffled": rate,
                    "change": rate - original,
                    "matters": matters,
                }
        matters = any(model["matters"] for model in found.values())
        return {"equal_time_share": tied / len(self.log), "matters": matters, "models": found}

    def seeds(self, specs: Sequence[Spec], rates: Mapping[str, float], count: int) -> Figures:
        """For the models that take a seed, the spread over their own and the following ones."""
        runs = [
            spec.replace(seed=seed + step)
            for spec in specs
            if isinstance(seed := _seed_of(spec), int)
            for step in range(1, count)
        ]
        found: dict[str, list[float]] = {}
        for spec, rate in zip(runs, self._rates("with other seeds", self.log, runs), strict=True):
            if rate is not None:
                found.setdefault(spec.name, [rates[spec.name]]).append(rate)
        return {name: {"hit_rates": got, "mean": fmean(got), "sd": stdev(got)} for name, got in found.items()}

    def _rates(
        self, how: str, log: Log, specs: Sequence[Spec], protocol: Protocol | None = None
    ) -> list[float | None]:
        if specs:
            self.workers.say(f"Running {how}.")
        outcomes = self.workers.run([Pass(log, spec, protocol or self.protocol) for spec in specs])
        for spec, outcome in zip(specs, outcomes, strict=True):
            if isinstance(outcome, HitstreamError):
                self.failed[f"{spec.name} {how}"] = f"Running {how}: {outcome}"
        return [None if isinstance(o, HitstreamError) else o.hit_rate(self.protocol.depth) for o in outcomes]

    def _missing_baselines(self, specs: Sequence[Spec]) -> list[Spec]:
        names, present = {spec.name for spec in specs}, [(spec.kind, spec.settings) for spec in specs]
        wanted = [parse_spec(text) for text in BASELINES if text != IN_CONTEXT or self.log.columns("context")]
        return [
            spec.replace(name=f"{spec.name} (baseline)") if spec.name in names else spec
            for spec in wanted
            if (spec.kind, spec.settings) not in present
        ]


def _against(results: Results, names: Sequence[str], baseline: str | None) -> Figures:
    """Each model's verdict against the baseline, with the difference as the model's lead."""
    if baseline is None:
        return {}
    rivals = replace(results, models={name: results.models[name] for name in (*names, baseline)})
    found = {}
    for pair in rivals.summary()["pairs"]:
        if baseline in (pair["a"], pair["b"]) and pair["scored"]:
            name, sign = (pair["a"], 1) if pair["b"] == baseline else (pair["b"], -1)
            found[name] = {
                "lead": sign * (pair["difference"] or 0),
                "interval": pair["interval"] and sorted(sign * bound for bound in pair["interval"]),
                "beats": pair["winner"] and pair["winner"] == name,
            }
    return found


def _reads(spec: Spec) -> frozenset[str]:
    return DETAILS if spec.interpreted else getattr(spec.build(), "details", frozenset())


def _seed_of(spec: Spec) -> Any:
    """An own model's settings are only those given, so its constructor may hold the seed."""
    if spec.own and "seed" not in spec.settings and (seed := signature(spec.own).parameters.get("seed")):
        return seed.default or 0
    return spec.settings.get("seed")
