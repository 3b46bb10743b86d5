"""A real Dask scheduler and worker processes on loopback, and runs that are cut short."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psutil
import pytest
from servers import OWN, save_files

import counterleak
from counterleak import InputError
from counterleak.core import parallel as cluster
from counterleak.core.parallel import map_jobs

pytestmark = pytest.mark.slow

ONLY_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def dask(*arguments):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-m", "dask", *arguments, *ONLY_LOOPBACK]
    with subprocess.Popen(command, env=environment, **quiet) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    file = tmp_path_factory.mktemp("dask") / "scheduler.json"
    with dask("scheduler", "--port", "0", "--scheduler-file", file) as process:
        while not (file.exists() and file.read_text().endswith("}")):
            assert process.poll() is None
            time.sleep(0.05)
        yield json.loads(file.read_text())["address"]


@pytest.fixture
def workers(address):
    with ExitStack() as stack:
        options = "--no-nanny", "--nthreads", "1"
        yield [stack.enter_context(dask("worker", address, *options)) for _ in range(2)]


def dying_attack(marker):
    """The first worker to run it is killed in the middle of the job."""

    def score(outsider, targets, rng):
        if marker.exists():
            marker.rename(marker.with_name(str(os.getpid())))
            os.kill(os.getpid(), signal.SIGKILL)
        return rng.random(len(targets))

    return counterleak.Attack("dying", "released", score)


def test_results_equal_a_serial_runs_though_a_worker_is_killed(
    address, workers, model, train, holdout, tmp_path
):
    data = model, train, holdout
    options = {"target": "outcome", "max_targets": 200, "extraction_attacks": "adaptive"}
    options["attacks"] = [dying_attack(tmp_path / "armed")]
    serial = counterleak.audit(*data, **options).to_dict()
    compared = options | {"explainers": ["nice", "prototypes"], "checks": "membership"}
    chosen = counterleak.compare(*data, **compared).to_dict()

    (tmp_path / "armed").touch()
    assert counterleak.audit(*data, cluster=address, **options).to_dict() == serial
    [killed] = [each for each in workers if each.poll() is not None]
    assert [path.name for path in tmp_path.iterdir()] == [str(killed.pid)]
    assert counterleak.compare(*data, cluster=address, **compared).to_dict() == chosen


def test_a_cluster_that_cannot_work_says_why(address, monkeypatch):
    monkeypatch.setattr(cluster, "_WAIT_SECONDS", 1.5)
    with closing(cluster.Cluster(address)) as idle:
        with pytest.raises(InputError, match="no worker"):
            map_jobs(abs, [1], idle)
        with pytest.raises(InputError, match="cannot be sent"):
            map_jobs(abs, [threading.Lock()], idle)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no Dask scheduler"):
            cluster.Cluster(f"127.0.0.1:{closed.getsockname()[1]}")


def start(folder, line, **options):
    # A test run in the background would otherwise pass on its own deafness to Ctrl-C.
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", f"{listen}; import counterleak.__main__", *line.split()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=folder, **pipes, **options)


def test_ctrl_c_leaves_no_file_and_no_process(tmp_path, model, train, holdout):
    before = set(save_files(tmp_path, model, train, holdout).iterdir())
    with start(tmp_path, f"audit {OWN} --holdout holdout.csv --jobs 2") as process:
        while "Fitting shadow" not in (line := process.stderr.readline()):
            assert line
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert psutil.wait_procs(children, timeout=10)[1] == []
    assert set(tmp_path.iterdir()) == before


def test_a_full_disk_leaves_the_last_report_whole(tmp_path, leak_report):
    resource = pytest.importorskip("resource")
    leak_report.save(tmp_path)
    sizes = {path: path.stat().st_size for path in tmp_path.iterdir()}
    for path in sizes:
        path.write_text("the last run's")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    # The smaller file fits, and the larger does not.
    resource.setrlimit(resource.RLIMIT_FSIZE, (sum(sizes.values()) // 2, usual[1]))
    try:
        with pytest.raises(InputError, match="Cannot write"):
            leak_report.save(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert {p: Path.read_text(p) for p in tmp_path.iterdir()} == dict.fromkeys(
        sizes, "the last run's"
    )
