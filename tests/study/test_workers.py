import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest
import xarray as xr

from polyamp import Study, compare
from polyamp.study import provenance, tracker, workers
from polyamp.study.cache import RunCache

STUDY = """
n_features = 30
n_samples = [400, 600]
realizations = 12
estimators = ["least_squares", "oracle"]
"""


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "study.toml"
    path.write_text(STUDY)
    return path


@pytest.fixture(scope="module")
def local(path):
    return compare(path, jobs=1, progress=False).drop_vars("seconds")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("how", ["ctrl-c", "kill"])
def test_a_stopped_command_leaves_no_worker_and_resumes(how, path, local, tmp_path):
    code = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from polyamp.cli import main; main()"
    )
    command = [sys.executable, "-c", code, "compare", path, "--out", tmp_path, "--jobs", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
        wait_for(lambda: len(list(tmp_path.glob("cells/[!.]*"))) >= 6 or process.poll() is not None)
        children = psutil.Process(process.pid).children(recursive=True)
        assert len(children) >= 2
        if how == "kill":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGINT)
        wait_for(lambda: all(map(is_gone, children)))
        errors = process.stderr.read().decode()
    if how == "ctrl-c":
        assert process.returncode == 130
        assert errors.endswith("Error: Interrupted.\n")
        assert "Traceback" not in errors
    stored = {file: file.stat().st_mtime_ns for file in tmp_path.glob("cells/[!.]*")}
    assert len(stored) < 3 * 24
    resumed = compare(path, tmp_path, jobs=1, progress=False, report=False)
    xr.testing.assert_identical(resumed.drop_vars("seconds"), local)
    assert sum(file.stat().st_mtime_ns == then for file, then in stored.items()) >= 6


def test_a_script_needs_no_main_guard_and_its_workers_end_with_the_study(path, local, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, time, multiprocessing, polyamp\n"
        "print('started')\n"
        "polyamp.compare(*sys.argv[1:], jobs=2, progress=False, report=False)\n"
        "while multiprocessing.active_children(): time.sleep(0.01)\n"
    )
    command = [sys.executable, script, path, tmp_path]
    process = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert (process.returncode, process.stdout, process.stderr) == (0, "started\n", "")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "results.nc").drop_vars("seconds"), local)


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=50,
    ) as cluster:
        yield cluster


def test_a_cluster_that_loses_a_worker_gives_the_local_results(cluster, path, local, monkeypatch):
    worker_process, put, killed_with = psutil.Process(cluster.workers[0].pid), RunCache.save_run, []

    def put_and_kill(run_cache, name, run):
        put(run_cache, name, run)
        if not killed_with:
            busy = cluster.scheduler.workers[cluster.workers[0].worker_address].processing
            killed_with.append(len(busy))
            worker_process.kill()

    monkeypatch.setattr(RunCache, "save_run", put_and_kill)
    found = compare(path, scheduler=cluster.scheduler_address, progress=False)
    assert killed_with[0] > 0
    xr.testing.assert_identical(found.drop_vars("seconds"), local)


def test_workers_get_a_table_without_its_file(cluster, tmp_path):
    table = tmp_path / "table.csv"
    values = np.random.default_rng(0).normal(size=(30, 3))
    np.savetxt(table, values, delimiter=",", header="a,b,y", comments="")
    study = Study(table=table, target="y", estimators=["empirical_bayes", "ridge"])
    expected = compare(study, jobs=1, progress=False)
    read = tracker.RunTracker.plan_jobs

    def jobs_after_deleting(*args, **kwargs):
        table.unlink()
        return read(*args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tracker.RunTracker, "plan_jobs", jobs_after_deleting)
        found = compare(study, scheduler=cluster.scheduler_address, progress=False)
    xr.testing.assert_equal(found.test_mse, expected.test_mse)


def test_a_worker_with_other_code_is_refused(cluster, path, monkeypatch):
    monkeypatch.setattr(provenance, "SOURCE_DIGEST", "other")
    with pytest.raises(ValueError, match="another version of polyamp"):
        compare(path, scheduler=cluster.scheduler_address, progress=False)


def test_an_absent_scheduler_is_named(path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as unresponsive:
        unresponsive.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unresponsive.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"No Dask scheduler answers at {address}"):
            compare(path, scheduler=address, progress=False)
