"""Behind `serve`: the threads that teach the models, and the HTTP server beside them."""

import gc
import logging
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Final

import uvicorn

from hitstream.consumer.freshness import EndWatcher
from hitstream.consumer.interleaving.impressions import LONGEST_WINDOW, ImpressionWriter
from hitstream.consumer.server.answers import Answers
from hitstream.consumer.server.app import application
from hitstream.consumer.server.experiment import Experiment
from hitstream.consumer.server.follower import Follower, Keeping
from hitstream.consumer.server.metrics import Metrics
from hitstream.consumer.server.served import ServedModel
from hitstream.consumer.threads import start_guarded
from hitstream.errors import HitstreamError, ModelError, raised_at
from hitstream.transport.topics import Run

LOOK_SECONDS: Final = 0.2
STOP_SECONDS: Final = 45
log = logging.getLogger(__name__)


def checked_window(seconds: float) -> float:
    if not 0 < seconds <= LONGEST_WINDOW:
        raise HitstreamError("--interleave-window must be above zero, and at most 7d.")
    return seconds


class Server:
    def __init__(
        self,
        models: Sequence[ServedModel],
        run: str,
        token: bytes | None = None,
        window: float = 1,
        impaired: Callable[[str], None] = lambda _: None,
    ) -> None:
        """`impaired` is told why a model has stopped learning."""
        self._models, self._teachers, self._impaired = models, list[threading.Thread](), impaired
        self._fatal: BaseException | None = None
        answers, metrics = Answers(models), Metrics(run, models)
        self._experiment = Experiment(answers, metrics, window)
        app = application(answers, self._experiment, metrics, token)
        config = uvicorn.Config(
            app,
            loop="asyncio",  # uvloop accepts one connection in each turn, which would hide a queue of them
            ws="none",
            access_log=False,  # an address holds a user's id
            log_config=None,
            log_level="error",
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        self._http = uvicorn.Server(config)
        self._run: Run | None = None

    def follow(self, run: Run, keeping: Keeping) -> None:
        self._run, ends = run, EndWatcher(run, run.events)
        self._start(ends.watch, None)
        for model in self._models:
            self._teachers.append(self._start(Follower(run, model, ends, keeping).follow, model))

    def serve(
        self, listener: socket.socket, stop: threading.Event, share: Callable[[], float] = float
    ) -> None:
        """Until `stop` is set. `share` is asked again and again for that of the users who get interleaved lists."""
        http = threading.Thread(target=self._http.run, args=[[listener]], daemon=True)
        experiment, is_frozen = self._experiment, False
        experiment.share = share()
        http.start()
        with ExitStack() as stack:
            while not (self._fatal or stop.is_set()) and http.is_alive():
                experiment.share = share()
                if experiment.share and self._run and not experiment.writer:
                    self._start(partial(experiment.follow_sample, self._run), None)
                    writer = ImpressionWriter(self._run, experiment.count_lost)
                    log.info(f"Impressions go to {self._run.impressions}, for `hitstream judge` to read.")
                    experiment.writer = stack.enter_context(closing(writer))
                if not is_frozen and all(model.ready for model in self._models):
                    gc.freeze()  # a collection would walk all ids while requests wait
                    is_frozen = True
                stop.wait(LOOK_SECONDS)
            stop.set()
            self._http.should_exit = True
            http.join()
        for teacher in self._teachers:
            teacher.join(STOP_SECONDS / len(self._teachers))
        if self._fatal:
            raise self._fatal

    def _start(self, work: Callable[[], None], model: ServedModel | None) -> threading.Thread:
        return start_guarded(work, partial(self._note, model=model))

    def _note(self, error: Exception, model: ServedModel | None) -> None:
        """What was ready goes on serving, as long as there is a model whose lists can be trusted."""
        if isinstance(error, ModelError) and (cause := error.__cause__):  # its words may hold a user's id
            error = ModelError(
                f"Model {model and model.name} failed: {type(cause).__name__}{raised_at(cause)}."
            )
        is_own = isinstance(error, ModelError)
        is_outage = isinstance(error, HitstreamError | OSError) and not is_own
        if not (is_own or (is_outage and all(one.ready for one in ([model] if model else self._models)))):
            self._fatal = error
        elif model:
            model.trouble, model.failed = str(error), is_own
            why = f"{error} {model.name} {'is out of service' if is_own else 'serves what it has learned'}."
            log.error(why)
            self._impaired(why)
            if all(one.failed for one in self._models):
                self._fatal = HitstreamError(f"No model is left to serve. {error}")
