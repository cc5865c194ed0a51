"""Two workers on this machine's loopback."""

import json
import os
import signal
import socket
import subprocess
from contextlib import ExitStack

import numpy as np
import pytest

from kerasrepr import InputError, load_model, train
from kerasrepr.training.cluster import Workers, configured_worker

OPTIONS = {"epochs": 6, "batch_size": 32, "precision": "float32", "rate": 0.002}
JOBS = ("master", "worker")


def run_workers(signalling, arguments, number=0, step=-1):
    """Start two workers, of which the second signals itself at a step. Return their statuses and remarks."""
    with ExitStack() as stack:
        ports = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(2)
        ]
    cluster, workers = {job: [f"127.0.0.1:{port}"] for job, port in zip(JOBS, ports, strict=True)}, []
    for index, job in enumerate(JOBS):
        config = json.dumps({"cluster": cluster, "task": {"type": job, "index": 0}})
        command = [*signalling(number, step if index else -1), *arguments]
        environment = {**os.environ, "TF_CONFIG": config, "no_proxy": "127.0.0.1"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        workers.append(subprocess.Popen(list(map(str, command)), env=environment, text=True, **pipes))
    try:
        remarks = [worker.communicate(timeout=120)[1] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    return [worker.returncode for worker in workers], remarks


def saved_step(folder):
    with np.load(folder / "checkpoint.npz") as saved:
        return json.loads(saved["header.json"])["position"]["step"]


def test_two_workers_survive_a_kill_and_a_stop_and_give_one_processs_weights(signalling, colours, tmp_path):
    out = tmp_path / "workers"
    command = ["train", "lenet5", "--data", colours, "--out", out, "--resume"]
    command += [f"--{name.replace('_', '-')}={value}" for name, value in OPTIONS.items()]

    statuses, remarks = run_workers(signalling, command, signal.SIGKILL, step=5)
    assert statuses == [1, -signal.SIGKILL] and "Another worker stopped" in remarks[0], remarks[0]
    assert saved_step(out) == 3  # the end of the last whole epoch

    statuses, remarks = run_workers(signalling, command, signal.SIGTERM, step=6)
    assert (statuses, saved_step(out)) == ([143, 143], 6), remarks[0]
    alone = tmp_path / "alone"
    alone.mkdir()
    for file in out.glob("*.*"):
        (alone / file.name).write_bytes(file.read_bytes())

    statuses, remarks = run_workers(signalling, command)
    assert statuses == [0, 0] and "2 workers" in remarks[0], remarks[0]
    # The stopped run also goes on with another number of devices.
    for folder in (alone, tmp_path / "unbroken"):
        one = load_model(train("lenet5", colours, folder, resume=True, **OPTIONS).folder)
        for ours, theirs in zip(load_model(out).get_weights(), one.get_weights(), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=2e-5)


@pytest.mark.parametrize(
    "config",
    [
        "{",
        "[]",
        '{"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker", "index": 2}}',
        '{"cluster": {"worker": "a:1,b:1"}, "task": {"type": "worker", "index": 0}}',
        '{"cluster": {"workers": ["a:1", "b:1"]}, "task": {"type": "workers", "index": 0}}',
        '{"cluster": {"worker": ["a:1"], "evaluator": ["b:1"]}, "task": {"type": "evaluator", "index": 0}}',
    ],
)
def test_a_wrong_tf_config_is_explained(config, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(InputError, match="TF_CONFIG must be JSON"):
        configured_worker()


@pytest.mark.parametrize(
    ("jobs", "task", "expected"),
    [
        ({"worker": ["a:1", "b:1"]}, ("worker", 1), (["a:1", "b:1"], 1)),
        ({"worker": ["b:1"], "master": ["a:1"]}, ("master", 0), (["a:1", "b:1"], 0)),
        ({"worker": ["b:1"], "chief": ["a:1"], "ps": ["c:1"]}, ("worker", 0), (["a:1", "b:1"], 1)),
        ({"master": ["a:1"]}, ("master", 0), None),
    ],
)
def test_the_chief_comes_first_under_any_name(jobs, task, expected, monkeypatch):
    monkeypatch.setenv(
        "TF_CONFIG", json.dumps({"cluster": jobs, "task": {"type": task[0], "index": task[1]}})
    )
    assert configured_worker() == expected


@pytest.mark.parametrize(("gpus", "expected"), [(0, "AUTO"), (4, "NCCL")])
def test_gpus_ask_for_nccl(gpus, expected, monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr("tensorflow.config.get_visible_devices", lambda _: range(gpus))
    monkeypatch.setattr("tensorflow.distribute.MultiWorkerMirroredStrategy", lambda *given: given)
    resolver, options = Workers(["127.0.0.1:1", "127.0.0.1:2"], 1).strategy
    assert (options.implementation.name, resolver.num_accelerators()) == (expected, {"GPU": gpus})
