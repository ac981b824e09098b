"""Running the trials of searches: one at a time here, or several at once on Ray."""

import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

from recsmith.errors import TrainingError
from recsmith.runtime.cluster import Cluster
from recsmith.runtime.executor import Executor
from recsmith.tuning.journal import Journal
from recsmith.tuning.search import Asked, Search
from recsmith.tuning.trial import Attempt, Outcome, Trial, TrialRunner

#: Gives the search to try next and the seconds that it may take, or None if there is none now.
Pick = Callable[[], tuple[Search, float] | None]
Listener = Callable[[Search], None]


class Engine:
    """`listeners` hear of each trial once it is finished and in the journal."""

    def __init__(
        self,
        runner: TrialRunner,
        journal: Journal,
        executor: Executor,
        listeners: Sequence[Listener] = (),
    ) -> None:
        self.runner, self.journal, self.listeners = runner, journal, list(listeners)
        self.executor, self.cluster = executor, executor.cluster
        self._placed = self.cluster and self.cluster.put(runner)

    def drive(self, pick: Pick) -> None:
        if self.cluster is not None:
            return self._drive_cluster(self.cluster, pick)
        while choice := pick():
            self.step(*choice)
        return None

    def step(self, search: Search, seconds: float) -> None:
        """One trial, on this machine."""
        asked = search.ask()
        outcome = self.runner.run(_attempt(search, asked, seconds), self.executor.local())
        self._finish(search, asked, outcome)

    def _drive_cluster(self, cluster: Cluster, pick: Pick) -> None:
        running: dict[Future[bytes], tuple[Search, Asked]] = {}
        try:
            while True:
                while len(running) < cluster.slots and (choice := pick()):
                    search, asked = choice[0], choice[0].ask()
                    attempt = _attempt(search, asked, min(choice[1], self.executor.seconds_left()))
                    running[cluster.submit(_run_elsewhere, self._placed, attempt, gpu=True)] = (
                        search,
                        asked,
                    )
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    search, asked = running.pop(future)
                    try:
                        outcome = pickle.loads(cluster.result(future))
                    except TrainingError as error:
                        outcome = Outcome(
                            Trial(asked.model, None, 0, error=str(error)), failure=error
                        )
                    self._finish(search, asked, outcome)
        finally:
            for future in running:
                cluster.cancel(future)

    def _finish(self, search: Search, asked: Asked, outcome: Outcome) -> None:
        search.tell(asked, outcome)
        self.journal.write(search, asked, outcome.trial)
        for listener in self.listeners:
            listener(search)


def _attempt(search: Search, asked: Asked, seconds: float) -> Attempt:
    return Attempt(search.name, asked.model, search.space.after_fit, search.best, seconds)


def _run_elsewhere(runner: TrialRunner, attempt: Attempt) -> bytes:
    """As bytes, since arrays would come back from Ray read-only."""
    from ray import cloudpickle

    return bytes(
        cloudpickle.dumps(runner.run(attempt, Executor(runner.context.run.trial_cpus)), protocol=4)
    )
