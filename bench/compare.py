#!/usr/bin/env python3
"""Measures Tycho against its goals, turn and turn about with what it is compared to.

Run this with the Python that has the peers, as `make bench` does. The words choose parts, and narrow
them to some workloads, families or models: `gemm --peers jax`, `odd cnn_train`, `matmul thin`,
`index --match take`, `resnet50`. No words mean `check speed overheads`; `all` means every part but
`models` and `zoo`, which fetch or make gigabytes of models.
The exit status is 1 if something failed to run or gave wrong numbers, but not for a missed goal.
"""

import argparse
import json
import os
import re
import sys
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import plan
from parts import PARTS
from report import Report
from turns import Failure, Worker, output_of

PEERS = ["torch", "torch-compile", "jax", "ort"]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tycho" / "bench"


def cpu(field: str) -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith(field):
            return line.partition(":")[2].strip()
    return ""


def core_type() -> dict[str, str]:
    """OpenBLAS takes a processor that is newer than itself for a very old one."""
    flags = cpu("flags").split()
    if "avx2" not in flags or "OPENBLAS_CORETYPE" in os.environ:
        return {}
    avx2 = "Zen" if "AMD" in cpu("vendor_id") else "Haswell"
    return {"OPENBLAS_CORETYPE": "SkylakeX" if "avx512vl" in flags else avx2}


class Bench(argparse.Namespace):
    """The options, the living workers and the report."""

    folder = Path(__file__).resolve().parent

    def __init__(self):
        self.report, self.workers, self.failures, self.stack = Report(), {}, [], ExitStack()

    @cached_property
    def machine(self) -> Path:
        program = self.tycho.parent / "bench_machine"
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-fopenmp"]
        openblas = output_of(["pkg-config", "--cflags", "--libs", "openblas"]).split()
        output_of(["cc", *flags, self.folder / "machine.c", "-o", program, *openblas])
        return program

    def start(self, name: str) -> Worker:
        threads = str(self.threads)
        if name.startswith("tycho"):
            return Worker(name, [self.tycho, self.folder / "serve.lua"])
        if name in PEERS:
            return Worker(name, [sys.executable, self.folder / "peers" / "serve.py", name, threads])
        blas = threads if name == "openblas" else "1"
        return Worker(
            name, [self.machine], OMP_NUM_THREADS=threads, OMP_PROC_BIND=str(name != "openblas"),
            OPENBLAS_NUM_THREADS=blas, **core_type(),
        )

    def worker(self, name: str) -> Worker:
        if name not in self.workers or self.workers[name].process.poll() is not None:
            self.workers[name] = self.stack.enter_context(self.start(name))
        return self.workers[name]

    @contextmanager
    def attempt(self, what: str, is_optional: bool = False):
        try:
            yield
        except (Failure, OSError) as failure:
            self.report.say(f"  {what} FAILED in {failure}")
            if not is_optional:
                self.failures.append(what)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def peer_list(text: str) -> list[str]:
    names = [] if text == "none" else list(dict.fromkeys(text.split(",")))
    for name in names:
        if name not in PEERS:
            raise argparse.ArgumentTypeError(f"no peer {name!r}; there are {', '.join(PEERS)}")
    return names


def pattern(text: str) -> re.Pattern:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from None


def parse_arguments() -> Bench:
    groups = {
        "workloads": list(plan.WORKLOADS), "models": plan.MODELS,
        "shapes": list(plan.PRODUCTS), "programs": plan.PROGRAMS,
        "families": plan.FAMILIES, "zoo_models": list(plan.ZOO_FAMILY),
    }
    lines = ["parts:", *(f"  {name:<10} {part.__doc__}" for name, part in PARTS.items()), ""]
    lines += [f"{group}: {' '.join(names)}" for group, names in groups.items()]
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="\n".join(lines), formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("words", nargs="*", help="parts, and what to narrow them to")
    add("--models", dest="with_models", action="store_true", help="add the part `models`")
    add("--peers", type=peer_list, default=PEERS, help=f"or none; default: {','.join(PEERS)}")
    add("--no-jit", dest="jit", action="store_false", help="leave ty.jit out of the tables")
    add("--threads", type=positive, default=2, help="default: %(default)s")
    add("--rounds", type=positive, default=15, help="turns of a living process; default: 15")
    add("--processes", type=positive, default=3, help="rounds of fresh processes; default: 3")
    add("--match", type=pattern, default="", help="only such names in the sweep and the zoo")
    add("--seconds", type=float, default=0.06, help="for a case of the sweep; default: 0.06")
    add("--zoo", type=Path, default=CACHE / "zoo", help="its models' folder; default: %(default)s")
    add("--json", type=Path, help="write the figures there, for bench/chart.py")
    add("--tycho", type=Path, default=Bench.folder.parent / "build/tycho", help="the command")
    b = parser.parse_intermixed_args(namespace=Bench())

    cores = len(os.sched_getaffinity(0))
    if b.threads > cores:
        parser.error(f"--threads is {b.threads}, but only {cores} can run at once here")
    known = ["all", *PARTS, *(name for names in groups.values() for name in names)]
    for word in b.words:
        if word not in known:
            parser.error(f"no part or workload {word!r}; there are {', '.join(known)}")
    named = {group: [w for w in b.words if w in names] for group, names in groups.items()}
    for group, names in groups.items():
        setattr(b, group, named[group] or names)
    b.named = named["workloads"]

    every = PARTS.keys() - {"models", "zoo"} if "all" in b.words else set()
    chosen = [name for name in PARTS if name in b.words or name in every]
    implied = {"workloads": "speed", "shapes": "matmul", "families": "sweep", "zoo_models": "zoo"}
    chosen = chosen or [implied.get(group, group) for group in groups if named[group]]
    chosen = chosen or ["check", "speed", "overheads"]
    b.parts = list(dict.fromkeys(chosen + ["models"] * b.with_models))
    return b


def main() -> int:
    b = parse_arguments()
    # Every process that is started inherits these cores.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: b.threads])
    os.environ["TYCHO_THREADS"] = str(b.threads)
    os.environ["PYTHONPATH"] = str(b.folder)
    machine = f"{cpu('model name') or os.uname().machine}, {b.threads} threads"
    with b.stack:
        machine += "; " + b.worker("tycho").ask("name")
        print(machine)
        for name in b.parts:
            b.report.part = name
            b.report.say(f"\n{name}: {PARTS[name].__doc__}")
            with b.attempt(name):
                PARTS[name](b)
        versions = [b.worker(name).ask("name") for name in PEERS if name in b.workers]

    rows = b.report.rows
    if b.json:
        figures = dict(machine=machine, peers=versions, arguments=sys.argv[1:], rows=rows)
        b.json.write_text(json.dumps(figures, indent=1) + "\n")
    verdicts = [row["passed"] for row in rows]
    print(f"\n{verdicts.count(True)} pass, {verdicts.count(False)} miss, {len(b.failures)} failed")
    wrong = any(row["part"] == "check" and not row["passed"] for row in rows)
    return 1 if b.failures or wrong else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failure, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
