"""Results as a notebook wants them: by model, as a table, as a plot, and beside their events."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from hitstream.api.wording import in_python, python_words
from hitstream.errors import HitstreamError, suggest
from hitstream.evaluation import results as plain
from hitstream.evaluation.folders import REPORT_FILES, write_results
from hitstream.evaluation.lists import list_figures
from hitstream.events import Ranks
from hitstream.logs.fields.cells import BETWEEN
from hitstream.protocol import MAX_CUTOFF
from hitstream.report.answers import Answers
from hitstream.report.page import Section
from hitstream.scoreboard.statistics import quality, rank_counts

if TYPE_CHECKING:
    from hitstream.models.specs import Spec


class Results(plain.Results):
    @classmethod
    def of(cls, results: plain.Results) -> Self:
        given = {field.name: getattr(results, field.name) for field in fields(results)}
        failed = {name: in_python(why) for name, why in results.failed.items()}
        return replace(cls(**given), failed=failed)

    @property
    def best(self) -> str | None:
        """The name of the model that is ahead, whether or not it has a verdict. None if nothing was scored."""
        return self._summary["best"]

    def __getitem__(self, name: str) -> ModelFigures:
        self.check_name(name)
        return ModelFigures(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.models)

    def ranks(self, events: bool = False) -> pl.DataFrame:
        """A row for each event: `seq`, then each model's rank; 0 for a miss, null where it was not scored.

        With `events`, the event's own columns stand between them, and `is_repeat`.
        """
        ranks = super().ranks()
        if not events:
            return ranks
        frame = self.source.log.frame if isinstance(self.source, plain.LogProvenance) else self.events
        frame = frame.with_columns(
            (pl.col("time") * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")),
            pl.col(pl.Categorical).cast(pl.String),
            is_repeat=self.repeated,
        )
        frame = frame.with_columns(pl.selectors.string().str.replace_all(BETWEEN, "|"))
        ranks = ranks.rename({name: f"{name} (rank)" for name in ranks.columns if name in frame.columns})
        return pl.DataFrame([ranks["seq"], *frame, *ranks.drop("seq")])

    def list_figures(self) -> pl.DataFrame:
        """A row for each model that has sampled lists, with what the report says of them."""
        rows = [{"model": name, **own._asdict()} for name, own in list_figures(self).items()]
        for row in rows:
            row["most_listed"] = [{"item": item, "share": share} for item, share in row["most_listed"]]
        return pl.DataFrame(rows)

    def plot(self) -> Any:
        """The moving hit rates, as a matplotlib figure."""
        from hitstream.report.comparison import Report

        if (section := Report(self).moving()) is None:
            raise HitstreamError("No event was scored, so there is nothing to plot.")
        return section.figures[0].canvas

    @python_words()
    def report(self, folder: str | PathLike[str], overwrite: bool = False) -> Path:
        """Write a result folder with its report, and give the report's path."""
        from hitstream.report.comparison import write_report

        write_results(self, folder, overwrite)
        write_report({str(folder): self}, Path(folder))
        return Path(folder) / REPORT_FILES[0]

    def _repr_html_(self) -> str:
        from hitstream.report.comparison import Report

        answers = Answers(self._summary)
        words = [self._summary["conclusion"], *answers.sentences(), *self.failed.values(), *self.warnings()]
        return as_html(words, [Report(self).hit_rates(), *answers.sections()])


@dataclass(frozen=True)
class ModelFigures:
    """One model of some results. A measure is at the largest cutoff, unless another is given."""

    results: Results
    name: str

    @property
    def ranks(self) -> Ranks:
        return self.results.ranks_of(self.name)

    @property
    def model(self) -> Any:
        return self.results.model(self.name)

    def hit_rate(self, cutoff: int | None = None) -> float | None:
        return self._measure("hit_rate", cutoff)

    def mrr(self, cutoff: int | None = None) -> float | None:
        return self._measure("mrr", cutoff)

    def ndcg(self, cutoff: int | None = None) -> float | None:
        return self._measure("ndcg", cutoff)

    def __getitem__(self, key: str) -> Any:
        """A field of the model's summary."""
        if key not in (summary := dict(self.results.summary()["models"][self.name])):
            raise HitstreamError(f"A model's summary has no field {key!r}. {suggest(str(key), summary)}")
        return summary[key]

    def _measure(self, measure: str, cutoff: int | None) -> float | None:
        depth = (self.results.models[self.name].protocol or self.results.protocol).depth
        if (cutoff := depth if cutoff is None else cutoff) not in range(1, depth + 1):
            raise HitstreamError(
                f"Ranks are known from 1 to {depth}, so there is no figure at {cutoff!r}. "
                f"Evaluate with larger cutoffs, up to {MAX_CUTOFF}."
            )
        figures: Mapping[str, Any] = quality(rank_counts(self.ranks), [int(cutoff)])
        return figures[measure][str(int(cutoff))]  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        rates = ", ".join(
            f"HitRate@{n} {rate:.4f}" for n, rate in self["hit_rate"].items() if rate is not None
        )
        return f"<{self.name}: {self['scored']:,} scored events. {rates}>"


@dataclass(frozen=True, kw_only=True)
class Tuned:
    spec: Spec
    """The chosen model, for `evaluate`."""
    trials: pl.DataFrame
    held_out: Results
    """Of `default` and `tuned`, on the events that the tuning did not see."""

    @property
    def settings(self) -> dict[str, Any]:
        return self.spec.settings

    def __repr__(self) -> str:
        return f"<{self.spec.text}, the best of {len(self.trials)} trials. {self.held_out.summary()['conclusion']}>"


class Audit(dict[str, Any]):
    """What `hitstream audit --json` prints."""

    def _repr_html_(self) -> str:
        from hitstream.report.findings import audit_page

        page = audit_page(self)
        return as_html([*page.conclusion, *page.warnings], page.sections)


def as_html(words: Iterable[str], sections: Iterable[Section]) -> str:
    """Without styles, which are the notebook's."""
    parts = [f"<p>{escape(in_python(text))}</p>" for text in words]
    for section in sections:
        for caption, table in (group for whole in section.tables for group in whole.groups().items()):
            rows = ["".join(f"<th>{escape(column.title)}</th>" for column in table.columns)]
            rows += ["".join(f"<td>{escape(cell.text)}</td>" for cell in row) for row in table.cells()]
            title = escape(f"{section.title}: {caption}" if caption else section.title)
            parts.append(f"<h4>{title}</h4><table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>")
    return "".join(parts)
