"""Single ops, layers and file jobs, beside the library that a Python user would call.

Each family has a Python file with its inputs and the peers' side, and a Lua file with Tycho's side
under the same names. Both sides get the same data, and a sample of their results must agree.
"""

import json
import os
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import plan
from turns import Failure, Worker, status

if TYPE_CHECKING:
    from compare import Bench

Answers = dict[str, list[dict[str, Any]]]  # for each side, one from each process


def start_peers(b: "Bench") -> Worker:
    threads = str(b.threads)
    counts = dict.fromkeys(
        ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"], threads
    )
    # By default PyTorch's threads spin so long that an op takes 8 ms if they meet on one core.
    command = [sys.executable, "-m", "sweep.measure", threads]
    return Worker("the peers", command, GOMP_SPINCOUNT="30000", **counts)


def ask(worker: Worker, request: str, *arguments: object) -> dict[str, Any]:
    """The worker is not stopped afterwards, since the other side starts only when it has ended."""
    worker.send(request + " " + "\t".join(map(str, arguments)))
    return json.loads(worker.receive(stop=False))


def foreign_seconds() -> float:
    """The processor time that has gone to anything but this process and its children."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


def measure(b: "Bench", family: str, folder: str) -> list[tuple[str, float | None, Answers]]:
    """The name, the tolerance and the answers of each chosen case."""
    answers: dict[str, Answers] = defaultdict(lambda: defaultdict(list))
    for _ in range(b.processes):
        with start_peers(b) as peers:
            cases = ask(peers, "prepare", family, b.match.pattern, folder)
            if not cases:
                return []
            jobs = {name: (b.seconds, family, name, *case["paths"]) for name, case in cases.items()}
            # All cases of one peer come before those of the next, whose threads differ.
            turns = [(peer, name) for name, case in cases.items() for peer in case["peers"]]
            for peer, name in sorted(turns, key=lambda turn: turn[0]):
                status(f"{peer}: {family}.{name}")
                answers[name][peer].append(ask(peers, "measure", peer, *jobs[name]))
        with b.start("tycho") as tycho:
            for name, job in jobs.items():
                status(f"tycho: {family}.{name}")
                answers[name]["tycho"].append(ask(tycho, "sweep", *job))
    return [(name, case["tolerance"], answers[name]) for name, case in cases.items()]


def check(own: dict[str, Any], theirs: dict[str, Any], tolerance: float | None) -> None:
    if "error" in own:
        raise Failure(f"Tycho: {own['error']}")
    if own["count"] != theirs["count"]:
        raise Failure(f"the result, which has {own['count']} elements, not {theirs['count']}")
    if tolerance is not None and own["count"]:
        bound = tolerance * max(map(abs, theirs["sample"]))
        if not all(abs(x - y) <= bound for x, y in zip(own["sample"], theirs["sample"])):
            raise Failure("the values, which differ from the peer's")


def add_case(b: "Bench", name: str, tolerance: float | None, answers: Answers) -> dict[str, Any]:
    owns = answers.pop("tycho")
    times = {peer: [min(row["seconds"] for row in rows)] for peer, rows in answers.items()}
    peer = min(times, key=lambda peer: times[peer])
    for own in owns:
        check(own, answers[peer][0], tolerance)
    times["tycho"] = [min(own["seconds"] for own in owns)]
    return b.report.against(name, times, [peer], plan.sweep_floor(name, times[peer][0]))


def sweep(b: "Bench") -> None:
    """single ops, layers and file jobs: the fastest peer's best time over Tycho's"""
    rows = []
    for family in b.families:
        with b.attempt(family), tempfile.TemporaryDirectory(prefix="sweep-") as folder:
            start, foreign = time.perf_counter(), foreign_seconds()
            cases = measure(b, family, folder)
            load = (foreign_seconds() - foreign) / (time.perf_counter() - start)
            if cases and load > 0.1 and (os.cpu_count() or 1) <= b.threads:
                b.report.say(f"  {family} is doubtful, since other work took {load:.0%} of a core")
            for name, tolerance, answers in cases:
                with b.attempt(f"{family}.{name}"):
                    rows.append(add_case(b, f"{family}.{name}", tolerance, answers))
    if not rows and not b.failures:
        raise Failure(f"--match {b.match.pattern}, which no case matches")
    is_whole = b.families == plan.FAMILIES and not b.match.pattern
    b.report.summarize(
        "cases", {row["name"]: row["value"] for row in rows}, 1.5 if is_whole else None
    )
