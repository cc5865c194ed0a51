"""Runs one contender in a new process, and measures its time and memory."""

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from kerasrepr import onednn
from kerasrepr.machine import cores

ROOT = Path(__file__).parents[1]

_AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}

_CALL = """
import json, pkgutil, sys
result = pkgutil.resolve_name(sys.argv[1])(**json.load(sys.stdin))
print("\\n" + json.dumps(result))
"""


@dataclass(frozen=True)
class Measured:
    """Wall time with start-up, the peak memory of the process and its children, and what it gave."""

    seconds: float
    megabytes: float
    result: Any

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB"


@dataclass(frozen=True)
class Bench:
    """What a job is given. Contenders run in `scratch`, which is deleted after the job.

    Each starts with an empty kerasrepr cache, unless it shares the name of a `cache` with an earlier one.
    With `avx2`, every contender is held to the instructions of an ordinary processor.
    """

    data: Path
    peer_python: str
    scratch: Path
    avx2: bool = False

    @property
    def arithmetic(self):
        """What sets a row apart from the same row on another kind of processor."""
        return "AVX2" if self.avx2 else "bfloat16" if onednn.computes_bfloat16() else "float32"

    def cli(self, *arguments, cache=None):
        """Run a kerasrepr command. The result is what it printed."""
        return self._run([sys.executable, "-m", "kerasrepr_apps", *map(str, arguments)], "", cache)

    def call(self, function, /, *, peer=False, cache=None, **arguments):
        """Call "module:function" in our interpreter or the peer's. Arguments and result travel as JSON."""
        command = [self.peer_python if peer else sys.executable, "-c", _CALL, function]
        done = self._run(command, json.dumps(arguments, default=str), cache)
        return replace(done, result=json.loads(done.result.splitlines()[-1]))

    def folder(self):
        """Return a new, empty folder."""
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def _run(self, command, given, cache):
        cache = self.scratch / cache if cache else self.folder()
        environment = {**os.environ, "PYTHONPATH": str(ROOT), "KERASREPR_CACHE": str(cache)}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or one side might compile its imports every time
        environment |= _AVX2 if self.avx2 else {}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started, peak = time.perf_counter(), 0
        with (
            psutil.Popen(command, cwd=self.scratch, env=environment, text=True, **pipes) as process,
            ThreadPoolExecutor(1) as pool,
        ):
            running = pool.submit(process.communicate, given)
            while not running.done():
                before = time.thread_time()
                with suppress(psutil.Error):  # a process may end as it is read
                    peak = max(peak, _memory(process))
                # Watching takes 1% of a core, but for the first moments, which may be all that there are.
                wait([running], min(100 * (time.thread_time() - before), (time.perf_counter() - started) / 5))
        seconds, (printed, errors) = time.perf_counter() - started, running.result()
        if process.returncode:
            sys.exit(f"{errors[-4000:]}\nFailed: {' '.join(command[3:])} {given[:200]}")
        return Measured(seconds, peak / 1e6, printed)


def processor():
    """Name the processor, as Linux does where it can."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return f"{cores()} cores of {platform.processor() or platform.machine()}"
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    facts = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    return f"{cores()} cores of {facts['model name']} (family {facts['cpu family']})"


def _memory(process):
    """Forked workers share most of their pages, which proportional sizes count once."""
    if children := process.children(recursive=True):
        return sum(member.memory_full_info().pss for member in (process, *children))
    return process.memory_info().rss


def link_sample(files, count, folder, class_of=lambda file: file.parent.name):
    """Fill class folders with links to `count` of `files`, evenly spread, and return `folder`."""
    for step in range(count):
        file = files[step * len(files) // count]
        (link := folder / class_of(file) / f"{step}{file.suffix}").parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file.resolve())
    return folder


def imagenet_photos(bench, count):
    """Return synset folders that hold this many full-size ImageNet photos."""
    photos = sorted((bench.data / "imagenet-photos").glob("n*.JPEG"))
    return link_sample(photos, count, bench.folder(), lambda photo: photo.name[:9])
