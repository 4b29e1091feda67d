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


def parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--contender", help=argparse.SUPPRESS)
    warnings.simplefilter("ignore")
    return parser


def _megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(name, work, repeats, warm_up=1, added_memory=False):
    """In a contender's process. Memory is its peak resident size, or what `work` added to that (Linux)."""
    Path("/proc/self/clear_refs").write_text("5")
    before, seconds = _megabytes("VmRSS") * added_memory, []
    for _ in range(warm_up + repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    print("RESULT", json.dumps([name, seconds[warm_up:], _megabytes("VmHWM") - before]), flush=True)


def compare(contenders, *extra):
    """Reruns this script once for each. The first is aerodet; one named "…mmcv" runs beside compiled MMCV."""
    results = {}
    for contender in contenders:
        python = MMCV_PYTHON if contender.endswith("mmcv") else sys.executable
        if not Path(python).exists():
            print(f"{contender}: skipped, as there is no {python}")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            env = dict(os.environ, PYTHONPATH=str(ROOT / "projects"), YOLO_OFFLINE="true", YOLO_CONFIG_DIR=scratch)
            done = subprocess.run(
                [python, *sys.argv, *extra, "--contender", contender], env=env, capture_output=True, text=True
            )
        if done.returncode:
            sys.exit(f"{contender} failed:\n{done.stderr[-3000:]}")
        for line in re.findall(r"^RESULT (.*)", done.stdout, re.MULTILINE):
            name, seconds, memory = json.loads(line)
            results.setdefault(name, {})[contender] = seconds, memory
    for name, rows in results.items():
        print(name)
        ours = statistics.median(rows[contenders[0]][0])
        for contender, (seconds, memory) in rows.items():
            median, spread = statistics.median(seconds), f"({min(seconds) * 1e3:.1f} to {max(seconds) * 1e3:.1f})"
            print(
                f"  {contender:18}{median * 1e3:10.1f} ms {spread:24}{median / ours:7.2f}x {memory:8.0f} MB",
                flush=True,
            )
