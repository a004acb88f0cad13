"""`replay` and `evaluate` over one drive or many, here and on a cluster."""

import csv
import json
import os
import re
import signal
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import psutil
import pytest
from distributed import Client

from drivewatch.bundle import load_bundle, save_bundle
from drivewatch.settings import CameraSettings, load_settings
from drivewatch_evaluation.replay import ReplayOptions, reports_on
from drivewatch_pipeline.workers import workers_at
from drivewatch_services.bench.harness import free_ports
from support import COMMAND, cli, decoded, eventually, observe, shades, write_video

EPISODES = [
    {"start_s": 1, "end_s": 2, "set": {"fog": 0.5}},
    {"start_s": 4.5, "end_s": 5.5, "set": {"illumination": 0.3}},
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, shipped):
    folder = tmp_path_factory.mktemp("drives")
    save_bundle(shipped, folder / "bundle")
    write_video(folder / "=two.mp4", decoded(observe(seconds=6, episodes=EPISODES)))
    write_video(folder / "calm.mp4", decoded(observe(seconds=1)))
    (folder / "bad.mp4").write_text("not a video")
    return folder


def replay(folder, *arguments):
    done = subprocess.run(
        [COMMAND, "replay", "--bundle", "bundle", *map(str, arguments)], capture_output=True, text=True, cwd=folder
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def test_it_starts_at_a_time_or_an_alarm_with_the_same_verdicts(folder):
    def verdicts(*arguments):
        return re.sub(r'"latency_ms":[\d.]+', "", replay(folder, "=two.mp4", "--jsonl", *arguments).stdout).splitlines()

    whole = verdicts()
    assert verdicts("--from", 3) == whole[60:]
    late = verdicts("--from-alarm", 2)
    assert late == whole[-len(late) :] and 60 < len(late) < 72
    assert "no alarm 3" in replay(folder, "=two.mp4", "--from-alarm", 3).stderr
    assert "ends before 60 s" in replay(folder, "=two.mp4", "--from", 60).stderr


def test_its_status_tells_clear_from_alarm_from_error(folder):
    statuses = [replay(folder, name, "--fail-on-alarm").returncode for name in ("calm.mp4", "=two.mp4", "bad.mp4")]
    assert statuses == [0, 3, 1] and replay(folder, "=two.mp4").returncode == 0


def test_one_bad_drive_does_not_stop_the_rest_and_exports_stay_text(folder, tmp_path):
    done = replay(folder, "bad.mp4", "=two.mp4", "calm.mp4", "--alarms", tmp_path / "a.csv")
    assert done.returncode == 1 and "bad.mp4 is cut short, damaged or not a video" in done.stderr
    assert done.stdout.count("Frames: ") == 2
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [(row["drive"], row["state"]) for row in rows[2:]] == [("bad.mp4", "unreadable"), ("calm.mp4", "clear")]
    del rows[2:]
    assert [(row["drive"], row["reasons"]) for row in rows] == [("'=two.mp4", "fog"), ("'=two.mp4", "illumination")]
    assert "already exists" in replay(folder, "calm.mp4", "--alarms", tmp_path / "a.csv").stderr
    assert "would next time read" in replay(folder, "calm.mp4", "--alarms", "calm.csv", "--replace").stderr
    replay(folder, "=two.mp4", "--alarms", tmp_path / "a.json")
    assert [alarm["first_frame"] for alarm in json.loads((tmp_path / "a.json").read_text())] == [
        int(r["first_frame"]) for r in rows
    ]


def test_memory_stays_flat_on_a_drive_ten_times_as_long(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("drivewatch_evaluation.reports.evidence.PLOT_POINTS", 100)
    peaks, settings = [], load_settings(bundle=folder / "bundle")
    for frames in (100, 100, 1000):
        video = write_video(tmp_path / f"{len(peaks)}.mp4", shades(1, (64, 36)) * frames)
        tracemalloc.start()
        (report,) = reports_on(video, "", settings, ReplayOptions(illustrated=True))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        trace = report.runs[0].traces["scene"]
        assert report.frames == frames and 50 <= len(trace.times) == len(trace.curves["fog"].cusum) <= 100
    assert peaks[2] < 1.1 * peaks[1]


def test_a_local_worker_that_dies_is_survived(tmp_path):
    once = f"[ -e {tmp_path}/died ] || {{ touch {tmp_path}/died; kill -9 $PPID; }}"
    with workers_at(None) as workers:
        assert workers.run([partial(os.system, once), partial(abs, -2)], "") == [0, 2]


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler with two workers, on loopback."""
    address, dask = f"tcp://127.0.0.1:{free_ports(1)[0]}", Path(sys.executable).with_name("dask")
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [[dask, "scheduler", "--port", address.rpartition(":")[2], *quiet]]
    commands += [[dask, "worker", address, "--nthreads", "1", "--no-nanny", "--memory-limit", "0", *quiet]] * 2
    processes = [subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) for command in commands]
    try:
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            yield client
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_search_on_a_cluster_finds_what_a_local_one_does(cluster, tmp_path):
    video = write_video(tmp_path / "a.mp4", decoded(observe(CameraSettings(width=160, height=90, fps=20), seconds=10)))
    search = ("fit", video, "--method", "paper", "--encoder-size", 32, "--steps", 20)
    cli(*search, "--out", tmp_path / "here")
    cli(*search, "--out", tmp_path / "there", "--cluster", cluster.scheduler.address)
    assert load_bundle(tmp_path / "here").manifest == load_bundle(tmp_path / "there").manifest
    assert set(load_bundle(tmp_path / "here").manifest.scene.channels) == {"detector", "rain", "illumination"}


def test_a_cluster_gives_the_local_results_even_when_it_loses_a_worker(cluster, folder, start):
    address, drives = cluster.scheduler.address, ("=two.mp4", "bad.mp4", "calm.mp4")
    here, there = replay(folder, *drives), replay(folder, *drives, "--cluster", address)
    assert (there.stdout, there.returncode) == (here.stdout, 1) and "bad.mp4" in there.stderr

    evaluate = ("evaluate", "paper-rain", "paper-nominal", "--json")
    pids = cluster.run(os.getpid)
    run = start(*evaluate, "--cluster", address)
    busy = eventually(lambda: next((worker for worker, tasks in cluster.processing().items() if tasks), None))
    psutil.Process(pids[busy]).send_signal(signal.SIGKILL)
    assert run.wait() == 0 and cli(*evaluate).stdout in run.output
