"""Running jobs on all local cores, or on a Dask cluster."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

import loky
import psutil

from drivewatch.errors import UserError
from drivewatch.progress import ProgressBar, no_progress
from drivewatch_pipeline.extras import require_extra

T = TypeVar("T")
CONNECT_S = 10
LOCAL_ATTEMPTS = 3
MOST_CLUSTER_JOBS = 256


def _exit_with_parent(parent_pid: int) -> None:
    """Makes a worker die quietly on Ctrl-C, which its parent alone reports, and when its parent is killed."""

    def follow() -> None:
        psutil.wait_procs([psutil.Process(parent_pid)])
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=follow, daemon=True).start()


class Workers:
    """Runs jobs, which are functions without arguments. On a cluster, their paths must hold on every worker."""

    def __init__(self, cluster: Executor | None, track: ProgressBar) -> None:
        self.cluster, self.track = cluster, track
        self.cores: int = loky.cpu_count()
        self.free_cores = threading.Semaphore(self.cores)
        self.pool: loky.ProcessPoolExecutor | None = None
        self.running: set[Future[Any]] = set()
        self.waiters = ThreadPoolExecutor(MOST_CLUSTER_JOBS if cluster else self.cores)
        self.closed = False

    def call(self, job: Callable[[], T]) -> T:
        """Runs a job on a worker and waits for it, from any thread. A job whose worker dies is run again."""
        if self.cluster:
            from distributed import KilledWorker

            try:
                return self.cluster.submit(job).result()
            except KilledWorker as error:
                raise UserError("it killed one worker after another") from error
        for _ in range(LOCAL_ATTEMPTS):
            with self.free_cores, suppress(loky.BrokenProcessPool):
                if self.closed:
                    break
                self.pool = loky.get_reusable_executor(
                    self.cores, initializer=_exit_with_parent, initargs=(os.getpid(),)
                )
                running: Future[T] = self.pool.submit(job)
                self.running.add(running)
                try:
                    return running.result()
                finally:
                    if running.done():
                        self.running.remove(running)
        raise UserError("its worker process died again and again; is memory short?")

    def start(self, job: Callable[[], T]) -> Future[T]:
        """Runs a job on a worker, without waiting for it."""
        return self.waiters.submit(self.call, job)

    def attempt(self, jobs: Sequence[Callable[[], T]], label: str) -> list[T | UserError]:
        """Returns each job's result in order, or its error: one bad drive does not stop the rest."""
        if len(jobs) < 2 and not self.cluster:
            return [_attempt(job) for job in jobs]
        started = [self.start(job) for job in jobs]
        return list(self.track((_attempt(each.result) for each in started), label, len(jobs)))

    def run(self, jobs: Sequence[Callable[[], T]], label: str) -> list[T]:
        """Returns each job's result in order, and raises the first error."""
        results = []
        for result in self.attempt(jobs, label):
            if isinstance(result, UserError):
                raise result
            results.append(result)
        return results

    def close(self) -> None:
        """Ends the local worker processes. Idle ones are not killed, since their libraries then report leaks."""
        self.closed = True
        self.waiters.shutdown(wait=False, cancel_futures=True)
        if self.pool:
            self.pool.shutdown(kill_workers=bool(self.running))


def _attempt(job: Callable[[], T]) -> T | UserError:
    try:
        return job()
    except (UserError, OSError) as error:
        return UserError(str(error))


@contextmanager
def workers_at(address: str | None, track: ProgressBar = no_progress) -> Iterator[Workers]:
    """Opens the workers of the Dask scheduler at this address, or with None those of this machine."""
    with ExitStack() as stack:
        cluster = None
        if address:
            require_extra("cluster")
            from distributed import Client

            try:
                client = stack.enter_context(Client(address, timeout=CONNECT_S, set_as_default=False))
                client.wait_for_workers(1, timeout=CONNECT_S)
            except (OSError, ValueError) as error:
                raise UserError(f"no Dask cluster with a worker answers at {address}") from error
            cluster = client.get_executor(pure=False)
        workers = Workers(cluster, track)
        stack.callback(workers.close)
        yield workers
