"""Processes that stay alive and take short turns, so that the machine's drift touches all alike.

A worker reads a request a line, and answers with a line that starts with "= ":

    load NAME KEY=VALUE ...    builds that case and warms it: "ready", or "none" if it has no such
    time N                     the seconds of one call, over N calls
    name                       what it is, with its version
    save CASE in FILE          PyTorch writes the weights, the inputs and three calls' results
    check CASE in FILE         Tycho repeats those calls: the worst error over the largest value
    sweep ARGUMENTS            Tycho times a case of the sweep, as bench/sweep/measure.lua describes

Between its turns a worker is stopped, so that its spinning threads take nothing from the others.
"""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

TURN = 0.03  # seconds


class Failure(Exception):
    """A command gave no usable answer."""


def failure(name: str, code: int, errors: str) -> Failure:
    ending = signal.strsignal(-code) if code < 0 else f"exit status {code}"
    return Failure("\n    ".join([f"{name}: {ending}", *errors.strip().splitlines()[-12:]]))


def status(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def output_of(command: list) -> str:
    # As with a worker, Ctrl-C must not end it, which subprocess.run would see to.
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, process_group=0) as process:
        output, errors = process.communicate()
    if process.returncode != 0:
        raise failure(" ".join(map(str, command)), process.returncode, errors)
    return output


def row_of(*command: object) -> dict:
    """The last line of JSON that a command prints, or an empty one."""
    rows = [line for line in output_of(list(map(str, command))).splitlines() if line.startswith("{")]
    return json.loads(rows[-1]) if rows else {}


def resident(process: int) -> int:
    """The most bytes that a process has had in memory."""
    return 1024 * int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0])


class Worker:
    def __init__(self, name: str, command: list, **environment: str):
        self.name, self.errors = name, tempfile.TemporaryFile("w+", errors="replace")
        # A group of its own keeps Ctrl-C away: torch.compile corrupts its cache if it is cut short.
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.errors,
            text=True, env=os.environ | environment, process_group=0,
        )

    def send(self, request: str) -> None:
        self.process.send_signal(signal.SIGCONT)
        with suppress(BrokenPipeError):  # receive says why
            print(request, file=self.process.stdin, flush=True)

    def receive(self, stop: bool = True) -> str:
        for line in self.process.stdout or []:
            if line.startswith("= "):
                if stop:
                    self.process.send_signal(signal.SIGSTOP)
                return line[2:].strip()
        code = self.process.wait()
        self.errors.seek(0)
        raise failure(self.name, code, self.errors.read())

    def ask(self, request: str) -> str:
        self.send(request)
        return self.receive()

    def load(self, case: str) -> bool:
        status(f"{self.name}: {case}")
        if self.ask(f"load {case}") == "none":
            return False
        self.repeats = 1
        self.turn()
        return True

    def turn(self) -> float:
        """Short calls first win back the caches and wake the threads, untimed."""
        if self.repeats > 1:
            self.send(f"time {max(1, self.repeats // 4)}")
            self.receive(stop=False)
        seconds = float(self.ask(f"time {self.repeats}"))
        self.repeats = max(1, round(TURN / seconds))
        return seconds

    def memory(self) -> int:
        return resident(self.process.pid)

    def cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_) -> None:
        """The worker finishes its request, and ends at the end of its input."""
        self.process.send_signal(signal.SIGCONT)
        self.process.communicate()


def alternate(takers: dict, rounds: int) -> dict[str, list]:
    """Calls each function once a round, and starts each round with another."""
    names = list(takers)
    results: dict[str, list] = {name: [] for name in names}
    for start in range(rounds):
        status(f"round {start + 1} of {rounds}")
        for i in range(len(names)):
            name = names[(start + i) % len(names)]
            results[name].append(takers[name]())
    return results


def race(cases: dict[Worker, str], rounds: int) -> dict[str, list[float]]:
    """The seconds a call in each round, by name, of the workers that have their case."""
    return alternate({w.name: w.turn for w, case in cases.items() if w.load(case)}, rounds)


def ratio(these: list[float], those: list[float]) -> float:
    """Round by round, so that drift cancels."""
    return statistics.median(a / b for a, b in zip(these, those))
