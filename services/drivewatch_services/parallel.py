"""Running jobs on all local cores, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TypeVar

from drivewatch.errors import UserError
from drivewatch_services.options import require_extra
from drivewatch_services.terminal import track

T = TypeVar("T")
CONNECT_S = 10
LOCAL_ATTEMPTS = 3
MOST_CLUSTER_JOBS = 256


def _follow_parent() -> None:
    """Workers die quietly on Ctrl-C, which the parent alone reports, and when the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    parent = multiprocessing.parent_process()
    assert parent
    threading.Thread(target=lambda: (parent.join(), os._exit(1)), daemon=True).start()  # type: ignore[func-returns-value]


class Workers:
    """Jobs are `partial`s of module-level functions. On a cluster, their paths must mean the same on every worker."""

    def __init__(self, cluster: Executor | None) -> None:
        self.cluster, self.lock = cluster, threading.Lock()
        self.pool: ProcessPoolExecutor | None = None
        self.cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.free_cores = threading.Semaphore(self.cores)
        self.closed = False

    def call(self, job: Callable[[], T]) -> T:
        """Run it on a worker and wait. Any thread may call this. A job whose worker dies is run again."""
        if self.cluster:
            from distributed import KilledWorker

            try:
                return self.cluster.submit(job).result()
            except KilledWorker as error:
                raise UserError("it killed one worker after another") from error
        for _ in range(LOCAL_ATTEMPTS):
            with self.free_cores:
                with self.lock:
                    if self.closed:
                        break
                    pool = self.pool = self.pool or ProcessPoolExecutor(
                        self.cores, multiprocessing.get_context("spawn"), _follow_parent
                    )
                try:
                    return pool.submit(job).result()
                except BrokenProcessPool:
                    with self.lock:
                        self.pool = None if self.pool is pool else self.pool
        raise UserError("its worker process died again and again; is memory short?")

    def attempt(self, jobs: Sequence[Callable[[], T]], label: str) -> list[T | UserError]:
        """Each job's result in order, or its error: one bad drive does not stop the rest."""
        if len(jobs) < 2 and not self.cluster:
            return [_attempt(job) for job in jobs]
        threads = ThreadPoolExecutor(MOST_CLUSTER_JOBS if self.cluster else self.cores)
        try:
            return list(track(threads.map(_attempt, [partial(self.call, job) for job in jobs]), label, len(jobs)))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def run(self, jobs: Sequence[Callable[[], T]], label: str) -> list[T]:
        results = []
        for result in self.attempt(jobs, label):
            if isinstance(result, UserError):
                raise result
            results.append(result)
        return results

    def close(self) -> None:
        with self.lock:
            self.closed = True
        for child in multiprocessing.active_children():
            child.terminate()
        if self.pool:
            self.pool.shutdown(cancel_futures=True)


def _attempt(job: Callable[[], T]) -> T | UserError:
    try:
        return job()
    except (UserError, OSError) as error:
        return UserError(str(error))


@contextmanager
def workers_at(address: str | None) -> Iterator[Workers]:
    """`address` is a Dask scheduler's; None is this machine."""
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
        workers = Workers(cluster)
        stack.callback(workers.close)
        yield workers
