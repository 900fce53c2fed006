"""Behind `status` and `retire`: a run as its topics show it, and what a local `up` knows of its processes."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from hitstream.consumer.exporter.collect import look
from hitstream.consumer.exporter.summary import Fault, LiveSummary
from hitstream.errors import HitstreamError, suggest
from hitstream.runs.roster import PartState, find_roster
from hitstream.runs.workers.jobs import JobList, has_jobs
from hitstream.runs.workers.worker import WorkerState, workers_of
from hitstream.transport.results import Retirement
from hitstream.transport.sender import Sender
from hitstream.transport.topics import Run


@dataclass(frozen=True)
class RunStatus:
    summary: LiveSummary
    """Its faults include those of the parts."""
    parts: dict[str, PartState]
    """Those of the workers, and of an `up` on this machine."""
    workers: list[WorkerState]


def status_of(run: Run, state: Path | None) -> RunStatus:
    summary = _look(run, state)
    roster = find_roster(run.cluster.broker, run.name)
    workers = workers_of(run)
    parts = {name: part for worker in workers for name, part in worker.parts.items()}
    parts |= roster.parts if roster else {}
    retired = {name for name, model in summary["models"].items() if model["state"] == "retired"}
    faults = [
        _fault(name, part)
        for name, part in parts.items()
        if (part.impaired or part.state in ("restarting", "given up")) and part.model not in retired
    ]
    if not (summary["models"] or faults or parts):
        text, advice = "No model has reported.", "Start one with `hitstream consume`, or all parts with `up`."
        faults.append(Fault(kind="no_models", model=None, text=text, advice=advice))
    summary["faults"] = [*faults, *summary["faults"]]
    return RunStatus(summary, parts, workers)


def retire(run: Run, model: str, state: Path | None) -> bool:
    """False if it was retired already."""
    summary = _look(run, state)
    if model not in summary["models"] or summary["stream"] is None:
        raise HitstreamError(
            f"The run {run.name!r} has no model {model!r}. {suggest(model, summary['models'])}"
        )
    if summary["models"][model]["state"] == "retired":
        return False
    record = Retirement(stream=summary["stream"], model=model)
    with closing(Sender(run.cluster, run.results)) as sender:
        sender.send([record.encode()], record.key)
        sender.flush()
    if has_jobs(run):  # only one of the workers has the exporter's figures
        with closing(JobList(run)) as jobs:
            jobs.retire(model)
    return True


def _look(run: Run, state: Path | None) -> LiveSummary:
    roster = find_roster(run.cluster.broker, run.name)
    return look(run, state or (Path(roster.exporter_state) if roster and roster.exporter_state else None))


def _fault(name: str, part: PartState) -> Fault:
    if part.impaired:
        text, advice = (
            f"{name}: {part.impaired}",
            "Mend that, or take the model out of the file, and start `up` again.",
        )
    elif part.state == "restarting":
        text, advice = f"{name} has failed. {part.failure}", "`up` is about to start it again."
    else:
        text = f"`up` has given up on {name}. {part.failure}"
        advice = f"Mend that and start `up` again{', or retire the model' if part.model else ''}."
    return Fault(kind="part_down", model=part.model, text=text, advice=advice)
