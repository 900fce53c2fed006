"""The verdicts, and what qualifies them, in plain words."""

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Final

from hitstream.identity import is_remote
from hitstream.scoreboard.groups import GROUPS
from hitstream.scoreboard.summary import ModelFacts, ModelFigures, Pair
from hitstream.scoreboard.verdict import MIN_GROUPS

CAVEATS: Final = {"start": "started at different events", "protocol": "ran under different protocols"}


def lead_first(pair: Pair) -> Pair:
    """For showing a verdict: `a` is the model ahead, and `difference` and `interval` are its lead."""
    if (difference := pair["difference"] or 0) >= 0:
        return pair
    interval = pair["interval"] and sorted(-bound for bound in pair["interval"])
    return {**pair, "a": pair["b"], "b": pair["a"], "difference": -difference, "interval": interval}


def marks(pair: Pair) -> str:
    """What a table adds to a verdict, so that it is not read without its caveats."""
    found = [f"{term} differs" for term in pair["differs"]]
    found += ["few users"] * (pair["lacks"] == "users" or pair["rests_on_few_users"])
    found += ["users unknown"] * bool(pair["ungrouped"])
    return "".join(f" ({mark})" for mark in found)


def no_verdict(finished: bool) -> str:
    """Waiting can settle only a stream that goes on."""
    return "undecided" if finished else "too early to tell"


def statement(pair: Pair, finished: bool = False) -> str:
    """Who of two is better, and by how much; or that there is no verdict."""
    if not pair["scored"]:
        return f"{pair['a']} and {pair['b']} have no scored event in common{'' if finished else ' yet'}."
    pair = lead_first(pair)
    ahead, behind = pair["a"], pair["b"]
    lead = f"{(pair['difference'] or 0) * 100:.2f} points of HitRate@{pair['cutoff']}"
    basis = _basis(pair)
    if pair["winner"]:
        # Logged events were shaped by what production showed, so they cannot say who would serve better.
        beats = "predicts logged events better than" if pair["logged"] else "beats"
        text = f"{ahead} {beats} {behind} by {lead} ({basis})."
    else:
        state = f"{ahead} is ahead by {lead}" if pair["difference"] else "they are level"
        which = f"between {ahead} and {behind}" if finished else f"{ahead} from {behind}"
        text = f"It is {no_verdict(finished)} {which}: {state} ({basis})."
    if pair["rests_on_few_users"]:
        text += " That lead rests on too few users."
    if pair["differs"]:
        text += f" The two {' and '.join(CAVEATS[term] for term in pair['differs'])}."
    if ungrouped := pair["ungrouped"]:
        which = "These events" if ungrouped == pair["scored"] else f"{ungrouped:,} of these events"
        text += f" {which} came without groups of users, so one heavy user among them could decide a verdict."
        text += " It goes by time alone, as in hitstream 0.1.0." * (pair["rule"] == "time alone")
    return text


def model_notes(name: str, model: ModelFacts) -> Iterator[str]:
    """Whether a model is retired or remote, and where it went on under changed code."""
    if model.retired:
        yield f"{name} is retired: it keeps its figures, and takes no part in the verdicts."
    if is_remote(model.kind):
        failed, calls = model.counts.get("failed_calls", 0), model.counts.get("calls", 0)
        yield (
            f"{name} is a remote service, so its time is wall time. If it has learned these events or later ones, "
            "it was told the answers, and its hit rate is too high."
        )
        if failed:
            yield f"{failed:,} of the {calls:,} calls to {name} failed, and count as misses."
    revision = model.revision
    for event, later in model.revisions:
        earlier = "that of hitstream 0.1.0" if revision is None else revision
        yield f"{name} changed its revision from {earlier} to {later} at event {event:,}; its figures cover both."
        revision = later


def conclusion(
    models: Mapping[str, ModelFigures],
    pairs: Sequence[Pair],
    retired: Set[str] = frozenset(),
    finished: bool = False,
) -> str:
    """How the best model stands: against its closest rival, against production, and where a caveat holds."""
    if (best := best_model(models, pairs, retired)) is None:
        return (
            "Only retired models have scored events."
            if any(models[name]["scored"] for name in retired)
            else "No event has been scored."
        )
    if not any(pair["scored"] for pair in pairs):
        alone = (_alone(name, models[name]) for name in _scoring(models, retired))
        return " ".join([*alone, "There is no pair to compare."])
    own = [pair for pair in pairs if best in (pair["a"], pair["b"])]
    own.sort(key=lambda pair: (not pair["scored"], pair["winner"] == best, _lead(best, pair)))
    closest, *rest = own
    notable = [pair for pair in rest if pair["logged"] or pair["differs"] or not pair["scored"]]
    return " ".join([*_headline(best, own, finished), *(pair["statement"] for pair in (closest, *notable))])


def best_model(models: Mapping[str, ModelFigures], pairs: Sequence[Pair], retired: Set[str]) -> str | None:
    """Models may have scored different events, so their pairs rank them, not their own hit rates."""

    def standing(name: str) -> tuple[int, float]:
        leads = [_lead(name, pair) for pair in pairs if pair["scored"] and name in (pair["a"], pair["b"])]
        return sum(lead >= 0 for lead in leads), sum(leads)

    return max(_scoring(models, retired), key=standing, default=None)


def _scoring(models: Mapping[str, ModelFigures], retired: Set[str]) -> list[str]:
    return sorted(name for name, model in models.items() if model["scored"] and name not in retired)


def _headline(best: str, own: Sequence[Pair], finished: bool) -> list[str]:
    beaten = [pair["b"] if pair["a"] == best else pair["a"] for pair in own if pair["winner"] == best]
    logged = any(pair["logged"] for pair in own)
    if len(beaten) == len(own):
        if logged:
            return [f"{best} predicts logged events better than every other model."] if own[1:] else []
        return [f"{best} wins against every other model." if own[1:] else f"{best} wins."]
    nobody = "There is no overall winner" + " yet" * (not finished)
    if beaten:
        beats = "predicts logged events better than" if logged else "beats"
        return [f"{nobody}; {best} {beats} {', '.join(beaten)}."]
    return [f"{nobody}."] if own[1:] else []


def _basis(pair: Pair) -> str:
    scored = pair["scored"]
    if pair["lacks"] == "events":
        return f"a verdict needs {pair['events_needed']:,} events that both scored, and there are {scored:,}"
    if pair["lacks"] == "users":
        if pair["groups"] < MIN_GROUPS:
            return (
                f"a verdict needs users in {MIN_GROUPS} of {GROUPS} groups, and these are in {pair['groups']}"
            )
        return f"a verdict needs more users: one of {GROUPS} groups has {pair['largest_group']:.0%} of the events"
    low, high = (bound * 100 for bound in pair["interval"] or ())
    return f"interval {low:.2f} to {high:.2f}, on {scored:,} events that both scored"


def _alone(name: str, model: ModelFigures) -> str:
    cutoff, rate = list(model["hit_rate"].items())[-1]
    return f"{name} has a HitRate@{cutoff} of {rate:.2%} on {model['scored']:,} scored events."


def _lead(name: str, pair: Pair) -> float:
    return float(pair["difference"] or 0) * (1 if name == pair["a"] else -1)
