"""Runs each contender in a process of its own, and prints medians, spreads, peak memory and ratios."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MMCV_PYTHON = ROOT / ".venv-mmcv/bin/python"  # .ci/run creates it
WORKERS = 4  # loader processes, as in aerodet's configs


def parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--contender", help=argparse.SUPPRESS)
    warnings.simplefilter("ignore")
    return parser


def _megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _report(name, seconds, megabytes):
    print("\nRESULT", json.dumps([name, seconds, megabytes]), flush=True)


def measure(name, work, repeats, warm_up=1, added_memory=False, items=1):
    """In a contender's process. Memory is its peak resident size, or what `work` added to that (Linux).

    On a GPU it is the peak of PyTorch's tensors there. Times are for one of the `items` that `work` does.
    """
    Path("/proc/self/clear_refs").write_text("5")
    before, seconds = _megabytes("VmRSS") * added_memory, []
    cuda = sys.modules["torch"].cuda if "torch" in sys.modules else None
    for _ in range(warm_up + repeats):
        start = time.perf_counter()
        work()
        if on_gpu := cuda and cuda.is_initialized():
            cuda.synchronize()
        seconds.append((time.perf_counter() - start) / items)
    _report(
        name, seconds[warm_up:], cuda.max_memory_allocated() / 2**20 if on_gpu else _megabytes("VmHWM") - before
    )


def measure_command(name, command):
    """Memory is the peak resident size of its largest process."""
    # Linux counts the launcher's own size into that peak, so a small process does the launching.
    launcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter()\n"
        "subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)\n"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    done = subprocess.run([sys.executable, "-c", launcher, *map(str, command)], check=True, stdout=subprocess.PIPE)
    seconds, kilobytes = map(float, done.stdout.split())
    _report(name, [seconds], kilobytes / 1024)


def _run(contender, extra, device):
    python = MMCV_PYTHON if contender.endswith("mmcv") else sys.executable
    if not Path(python).exists():
        return f"NOTE {contender} is skipped, as there is no {python}"
    with tempfile.TemporaryDirectory() as scratch:
        env = dict(os.environ, PYTHONPATH=f"{ROOT / 'projects'}:{ROOT / 'benchmarks'}", YOLO_CONFIG_DIR=scratch)
        env |= dict(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false") | (
            {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
        )
        done = subprocess.run(
            [python, *sys.argv, *extra, "--contender", contender], env=env, capture_output=True, text=True
        )
    if done.returncode:
        sys.exit(f"{contender} failed:\n{done.stderr[-3000:]}")
    return done.stdout


def compare(contenders, *extra, rounds=1, device="cpu"):
    """Reruns this script for each in turn. The first is aerodet; one named "…mmcv" runs beside compiled MMCV."""
    results, notes = {}, {}
    for contender in contenders * rounds:
        output = _run(contender, extra, device)
        notes |= dict.fromkeys(re.findall(r"^NOTE (.*)", output, re.MULTILINE))
        for line in re.findall(r"^RESULT (.*)", output, re.MULTILINE):
            name, seconds, memory = json.loads(line)
            earlier, peak = results.setdefault(name, {}).get(contender, ([], 0))
            results[name][contender] = earlier + seconds, max(peak, memory)
    for name, rows in results.items():
        print(name)
        ours = statistics.median(rows[contenders[0]][0])
        for contender, (seconds, memory) in rows.items():
            median, spread = statistics.median(seconds), f"({min(seconds) * 1e3:.1f} to {max(seconds) * 1e3:.1f})"
            print(f"  {contender:28}{median * 1e3:10.1f} ms {spread:24}{median / ours:7.2f}x {memory:8.0f} MB")
    print("".join(f"  {note}\n" for note in notes), end="", flush=True)
