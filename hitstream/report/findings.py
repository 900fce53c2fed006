"""The figures of an audit, and of the paper's experiment, in plain words and as sections of a page."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Final

from hitstream.evaluation.caveats import ties_treatment
from hitstream.evaluation.folders import as_json, table_files
from hitstream.evaluation.leaks import LEAKING_KAPPA, leak_warnings
from hitstream.evaluation.results import Results
from hitstream.evaluation.staging import staged
from hitstream.protocol import Protocol
from hitstream.report.origin import title_of
from hitstream.report.page import Page, Section
from hitstream.report.tables import COUNT, POINTS, RATE, Heading, Table

Figures = Mapping[str, Any]
AUDIT_FILES: Final = (
    "audit.json",
    "audit.html",
    *table_files("audit-tables", "baselines leaks noise order seeds"),
)
MODEL: Final = Heading("Model")
BEATS: Final = {True: "beats it", False: "loses to it", None: "undecided"}


def audit_page(audit: Figures) -> Page:
    measure = f"HitRate@{audit['cutoff']}"
    sections = [
        _baselines(audit, measure),
        _leaks(audit["context"], measure),
        _noise({name: model["noise"] for name, model in audit["models"].items()}, measure),
        _order(audit["order"], Protocol.stored(audit["protocol"]), measure),
        _seeds(audit["models"], measure),
    ]
    text = f"The events have the fingerprint {audit['fingerprint']}."
    again = Section("Run it again", text, command=audit["command"])
    shown = [section for section in sections if section.tables[0].rows]
    return Page(
        title_of("Audit of recommenders", audit["reading"]),
        list(_findings(audit)),
        [*audit["failed"].values(), *audit["reading"].get("remarks", ())],
        [*shown, again],
    )


def write_audit(audit: Figures, page: Page, folder: Path, overwrite: bool) -> None:
    with staged(folder, AUDIT_FILES, overwrite) as scratch:
        page.write(scratch, "audit.html", "audit-tables")
        (scratch / "audit.json").write_text(as_json(audit), "utf-8")


def experiment_sections(results: Results) -> list[Section]:
    """What `reproduce` adds to a report."""
    if not (experiment := results.experiment):
        return []
    measure = f"HitRate@{results.protocol.depth}"
    parts = {"tuning": _tuning, "noise": _noise, "context": _leaks}
    return [section(experiment[part], measure) for part, section in parts.items()]


def _findings(audit: Figures) -> Iterator[str]:
    measure, models, order, best = (
        f"HitRate@{audit['cutoff']}",
        audit["models"],
        audit["order"],
        audit["best_baseline"],
    )
    if best:
        verdicts = {
            name: model["against_baseline"] for name, model in models.items() if model["against_baseline"]
        }
        parts = [f"The best simple baseline is {best}, with a {measure} of {audit['baselines'][best]:.4f}."]
        for beats, label in ((True, "Better than it"), (False, "Worse than it"), (None, "Undecided")):
            if names := [name for name, verdict in verdicts.items() if verdict["beats"] is beats]:
                parts.append(f"{label}: {', '.join(names)}.")
        yield " ".join(parts)
    yield from leak_warnings(audit["leak_kappas"], audit["reading"])
    for name, column in audit["context"].items():
        if column["leaks"] and None not in (column["alone"], column["without"]):
            yield f"With {name!r} alone, mere counting goes from {column['without']:.4f} to {column['alone']:.4f}."
    if left_out := audit["reading"].get("left_out"):
        yield f"Left out for giving the item away: {', '.join(map(repr, left_out))}."
    elif audit["context"] and not audit["leaks"]:
        measured = any(column["kappa"] is not None for column in audit["context"].values())
        yield (
            "No context column gives the item away."
            if measured
            else "The log is too short for the leak check."
        )
    if order["matters"]:
        changes = ", ".join(
            f"{name} from {model['original']:.4f} to {model['shuffled']:.4f}"
            for name, model in order["models"].items()
            if model["matters"]
        )
        peeks = audit["protocol"]["ties"] == "in-order" and not audit["protocol"]["learn_delay"]
        advice = (
            "If that order is not known in real use, evaluate with --ties together."
            if peeks
            else "No event was tested on others of its time, but the models learn them in the log's order."
        )
        yield f"The order among equal times matters: shuffling it takes {changes}. {advice}"
    else:
        yield (
            "The order among equal times does not matter."
            if order["models"]
            else "No two events share a time."
        )
    for name, model in models.items():
        for what, noise in model["noise"].items():
            yield f"With random {what}, {name} goes from {noise['original']:.4f} to {noise['noisy']:.4f}."
    if spreads := {name: model["seeds"]["sd"] for name, model in models.items() if model["seeds"]}:
        widest = max(spreads, key=spreads.__getitem__)
        yield f"Over seeds, {measure} has a standard deviation of at most {spreads[widest]:.4f} ({widest})."


def _noise(noise: Figures, measure: str) -> Section:
    columns = [MODEL, Heading("Noise in"), Heading(measure, RATE), Heading("With noise", RATE)]
    rows = [
        [name, what, got["original"], got["noisy"], got["drop"] * 100]
        for name, parts in noise.items()
        for what, got in parts.items()
    ]
    text = "Each cell is drawn at random from its column's values. The drop is what the real ones were worth."
    return Section("Noise", text, [Table("noise", [*columns, Heading("Drop, points", POINTS)], rows)])


def _leaks(context: Figures, measure: str) -> Section:
    columns = [Heading("Context column"), Heading("κ", ".2f"), Heading("Leaks")]
    columns += [Heading("Counting with it alone", RATE), Heading("Counting without", RATE)]
    rows = [
        [name, got["kappa"], _yes(got["leaks"]), got.get("alone"), got.get("without")]
        for name, got in context.items()
    ]
    text = (
        f"κ is 1 where the item fixes the column's value, and 0 at chance; from {LEAKING_KAPPA} on, "
        f"the column leaks. Counting is the {measure} of popular-in-context, which knows nothing of the user."
    )
    return Section("Leaks", text, [Table("leaks", columns, rows)])


def _tuning(tunings: Figures, measure: str) -> Section:
    columns = [Heading("Chosen SPEC"), Heading("Trials", COUNT), Heading("Failed", COUNT)]
    rows = []
    for tuning in tunings.values():
        rates = [trial["hit_rate"] for trial in tuning["trials"]]
        rows.append([tuning["spec"], len(rates), rates.count(None), rates[0], tuning["hit_rate"]])
    text = (
        f"One setting at a time, by {measure} on the first 25% of the log. raisgd shares the settings of cora, "
        "and ifm-no-context those of ifm. As in the paper, the other sections include those events."
    )
    return Section(
        "Tuning", text, [Table("tuning", [*columns, Heading("Default", RATE), Heading("Tuned", RATE)], rows)]
    )


def _baselines(audit: Figures, measure: str) -> Section:
    rates = {name: model["hit_rate"][str(audit["cutoff"])] for name, model in audit["models"].items()}
    rows = []
    for name, rate in sorted((rates | audit["baselines"]).items(), key=lambda entry: -entry[1]):
        if verdict := audit["models"].get(name, {}).get("against_baseline"):
            bounds = [bound * 100 for bound in verdict["interval"]] if verdict["interval"] else [None, None]
            rows.append([name, rate, verdict["lead"] * 100, *bounds, BEATS[verdict["beats"]]])
        else:
            rows.append(
                [
                    name,
                    rate,
                    None,
                    None,
                    None,
                    "the best baseline"
                    if name == audit["best_baseline"]
                    else "a baseline" * (name in audit["baselines"]),
                ]
            )
    columns = [
        MODEL,
        Heading(measure, RATE, True),
        *(Heading(t, POINTS) for t in ("Lead, points", "From", "To")),
    ]
    text = "Each model's lead over the best of the simple counting models, with the verdict's interval."
    return Section("Against the baselines", text, [Table("baselines", [*columns, Heading("Verdict")], rows)])


def _order(order: Figures, protocol: Protocol, measure: str) -> Section:
    columns = [MODEL, Heading(measure, RATE), Heading("Shuffled", RATE), Heading("Change, points", POINTS)]
    rows = [
        [name, got["original"], got["shuffled"], got["change"] * 100, _yes(got["matters"])]
        for name, got in order["models"].items()
    ]
    text = (
        f"{order['equal_time_share']:.1%} of events have the time of the one before, like the lines of an invoice. "
        f"{ties_treatment(protocol)} Here their order is shuffled."
    )
    return Section("Order among equal times", text, [Table("order", [*columns, Heading("Matters")], rows)])


def _seeds(models: Figures, measure: str) -> Section:
    columns = [
        MODEL,
        Heading("Seeds", COUNT),
        *(Heading(title, RATE) for title in ("Mean", "SD", "Lowest", "Highest")),
    ]
    rows = [
        [name, len(got["hit_rates"]), got["mean"], got["sd"], min(got["hit_rates"]), max(got["hit_rates"])]
        for name, model in models.items()
        if (got := model["seeds"])
    ]
    return Section("Seeds", f"{measure} under several seeds.", [Table("seeds", columns, rows)])


def _yes(flag: bool) -> str:
    return "yes" if flag else "no"
