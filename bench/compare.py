#!/usr/bin/env python3
"""Times Tycho and its peers turn and turn about, and prints how they compare.

Every timing is a fresh process on the same cores. A cell is the median over the rounds of the
time of one warm call. The ratio is the fastest peer's time over Tycho's: above 1, Tycho is faster.
Run this with the Python that has the peers, as `make bench` does.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

BENCH = Path(__file__).resolve().parent
PEERS = ["torch", "torch-compile", "jax", "ort"]


class Failure(Exception):
    """A command gave no usable answer."""


@dataclass
class Cell:
    """One contender on one workload. With no times and no failure, it does not run the workload."""

    times: list[float] = field(default_factory=list)
    failure: str | None = None

    @property
    def median(self) -> float | None:
        return statistics.median(self.times) if self.times and not self.failure else None

    def __str__(self) -> str:
        if self.failure:
            return "FAILED"
        return duration(self.median) if self.median else "-"


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e3), ("µs", 1e6), ("ns", 1e9)):
        value = seconds * scale
        if value >= 1:
            break
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def output_of(command: list, timeout: float) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(str(error)) from error
    if done.returncode != 0:
        code = done.returncode
        ending = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        raise Failure("\n    ".join([ending, *done.stderr.strip().splitlines()[-8:]]))
    return done.stdout


def time_once(contender: str, workload: str, args: argparse.Namespace) -> float | None:
    """Returns the seconds of a warm call, or None from a peer that has no such workload."""
    if contender == "tycho":
        command = [args.tycho, BENCH / "run.lua"]
    else:
        command = [sys.executable, BENCH / "peers" / "speed.py", contender]
    output = output_of([*command, workload, "--threads", str(args.threads)], args.timeout)
    rows = [line for line in output.splitlines() if line.startswith("{")]
    if not rows and contender != "tycho":
        return None
    try:
        return float(json.loads(rows[-1])["seconds"])
    except (IndexError, KeyError, TypeError, ValueError) as error:
        raise Failure(f"no JSON line with a time in {output!r}") from error


def measure(workload: str, args: argparse.Namespace) -> dict[str, Cell]:
    cells = {name: Cell() for name in ["tycho", *args.peers]}
    running = list(cells)
    for round_number in range(1, args.rounds + 1):
        for name in list(running):
            status(f"{workload}: {name}, round {round_number} of {args.rounds}")
            try:
                seconds = time_once(name, workload, args)
            except Failure as failure:
                cells[name].failure, seconds = str(failure), None
            if seconds is None:
                running.remove(name)
            else:
                cells[name].times.append(seconds)
        running = running[1:] + running[:1]  # so that nobody always goes first
    status("")
    return cells


def status(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def verdict(cells: dict[str, Cell]) -> list[str]:
    """The ratio, and the peer that it is against."""
    ours = cells["tycho"].median
    peers = {name: cell.median for name, cell in cells.items() if name != "tycho" and cell.median}
    if not ours or not peers:
        return ["-", "-"]
    fastest = min(peers, key=peers.get)
    doubt = " (a peer failed)" if any(cell.failure for cell in cells.values()) else ""
    return [f"{peers[fastest] / ours:.2f}", fastest + doubt]


def print_row(workload: str, *columns: object) -> None:
    *figures, ratio, fastest = map(str, columns)
    cells = "".join(f"{figure:>15}" for figure in figures)
    print(f"{workload:<18}{cells}{ratio:>8}  {fastest}", flush=True)


def processor() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return os.uname().machine


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def peer_list(text: str) -> list[str]:
    names = list(dict.fromkeys(text.split(",")))
    for name in names:
        if name not in PEERS:
            raise argparse.ArgumentTypeError(f"no peer {name!r}; there are {', '.join(PEERS)}")
    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help="default: all that Tycho has, and then its overheads")
    add("--threads", type=positive, default=2, help="default: %(default)s")
    add("--rounds", type=positive, default=3, help="default: %(default)s")
    add("--peers", type=peer_list, default=PEERS, help=f"default: {','.join(PEERS)}")
    add("--timeout", type=positive, default=900, help="seconds a timing; default: %(default)s")
    add("--tycho", default=BENCH.parent / "build" / "tycho", help="default: build/tycho")
    args = parser.parse_intermixed_args()

    cores = len(os.sched_getaffinity(0))
    if args.threads > cores:
        parser.error(f"--threads is {args.threads}, but only {cores} can run at once here")
    try:
        known = output_of([args.tycho, BENCH / "run.lua", "--list"], args.timeout).split()
    except Failure as failure:
        sys.exit(f"cannot list Tycho's workloads: {failure}")
    for name in args.workloads:
        if name not in known:
            parser.error(f"no workload {name!r}; there are {', '.join(known)}")
    args.overheads = not args.workloads
    args.workloads = args.workloads or known
    return args


def main() -> int:
    args = parse_arguments()
    # The peers pin themselves to these cores. Tycho inherits the same ones.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])

    print(f"{processor()}; threads: {args.threads}; rounds: {args.rounds}")
    print("ratio = fastest peer's time / Tycho's\n")
    print_row("workload", "tycho", *args.peers, "ratio", "fastest peer")
    failures = []
    for workload in args.workloads:
        cells = measure(workload, args)
        print_row(workload, *cells.values(), *verdict(cells))
        failures += [f"{n} failed on {workload}: {c.failure}" for n, c in cells.items() if c.failure]

    if args.overheads:
        print(flush=True)
        if subprocess.run([args.tycho, BENCH / "overheads.lua"]).returncode != 0:
            failures.append("bench/overheads.lua failed")
    for failure in failures:
        print(f"\n{failure}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
