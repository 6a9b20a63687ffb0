"""The parts of the benchmark. Each takes a compare.Bench, and its docstring heads its figures."""

import sys
import tempfile
import time
from functools import partial
from itertools import product
from math import isclose
from statistics import median

import plan
from report import duration, listed, mebibytes
from sweep import sweep
from turns import Failure, alternate, output_of, race, ratio, row_of, status
from zoo import made, zoo


def case(name: str, sizes: dict) -> str:
    return " ".join([name, *(f"{key}={value}" for key, value in sizes.items())])


def check(b):
    """the worst difference from PyTorch over three calls or steps, over the largest value"""
    for name, odd_sizes in product(b.workloads, [False, True]):
        text = case(name, plan.WORKLOADS[name].odd if odd_sizes else {})
        with b.attempt(text), tempfile.NamedTemporaryFile(suffix=".npz") as file:
            b.worker("torch").ask(f"save {text} in {file.name}")
            errors = [
                float(b.worker("tycho").ask(f"check {text} jit={jit} in {file.name}"))
                for jit in range(2 if b.jit else 1)
            ]
            b.report.add(name + (", odd sizes" if odd_sizes else ""), max(errors), most=1e-4)


def table(b, sizes_of) -> dict[str, dict[str, list[float]]]:
    """Adds a row for each workload, and returns the times."""
    all_times = {}
    for name in b.workloads:
        workload = plan.WORKLOADS[name]
        text = case(name, sizes_of(workload))
        flops, floats = workload.work(**sizes_of(workload))
        with b.attempt(text):
            cases = {b.worker(who): text for who in ["tycho", *b.peers]}
            if b.jit:
                cases[b.worker("tycho-jit")] = f"{text} jit=1"
            if flops:
                cases[b.worker("fma")] = f"fma flops={flops}"
            # Less than this is too little to time, and fits the same cache.
            count = max(4 * floats, 16384)
            cases[b.worker("memory")] = f"stream bytes={count}"
            times = race(cases, b.rounds)
            bounds = {"memory": [t * 4 * floats / count for t in times.pop("memory")]}
            bounds |= {"fma": times.pop("fma")} if flops else {}
            bound = max(bounds, key=lambda key: median(bounds[key]))
            share = ratio(bounds[bound], times["tycho"])
            amount, unit = (flops, "GFLOP/s") if bound == "fma" else (4 * floats, "GB/s")
            peak = f"{amount / median(bounds[bound]) / 1e9:.0f} {unit}"
            note = f"; {share:.0%} of {peak}"
            b.report.against(name, times, b.peers, workload.goal, note, share=share, peak=peak)
            all_times[name] = times
    return all_times


def best_ratios(all_times: dict, peers: list[str], who: str) -> dict[str, float]:
    """The fastest peer's best round over the best of `who`, for the workloads that both ran."""
    ratios = {}
    for name, times in all_times.items():
        theirs = [seconds for peer in peers for seconds in times.get(peer, [])]
        if theirs and who in times:
            ratios[name] = min(theirs) / min(times[who])
    return ratios


def speed(b):
    """the fastest peer's time over Tycho's, and the share of the peak that bounds the workload"""
    all_times = table(b, lambda workload: {})
    programs, traced = (best_ratios(all_times, b.peers, who) for who in ["tycho", "tycho-jit"])
    if len(programs) == len(plan.WORKLOADS):
        b.report.summarize("programs, at best", programs, 2.5)
        b.report.add("the worst program, at best", min(programs.values()), least=1)
        b.report.summarize("ty.jit functions, at best", traced, 2.1)
    if "tiny_chain" in traced:
        b.report.add("tiny_chain under ty.jit, at best", traced["tiny_chain"], least=0.8)


def odd(b):
    """as speed, at odd sizes"""
    table(b, lambda workload: workload.odd)


def models(b):
    """real models, in fresh processes: the fastest peer's time over Tycho's"""

    def tycho(name):
        return b.tycho, b.folder / "models.lua", name

    def peer(who, name):
        return sys.executable, b.folder / "peers" / "models.py", who, name

    def timed(commands):
        takers = {who: partial(row_of, *c, "--threads", str(b.threads)) for who, c in commands.items()}
        rows = alternate(takers, 1)
        takers = {who: take for who, take in takers.items() if rows[who][0]}
        checks = {who: rows[who][0]["check"] for who in takers if who != "f32"}
        if not all(isclose(value, checks["tycho"], rel_tol=1e-4) for value in checks.values()):
            raise Failure(f"the results, which differ: {checks}")
        # That round also filled the caches of files and of compiled code, so it does not count.
        rows = alternate(takers, b.processes)
        return {who: [row["seconds"] for row in rows[who]] for who in rows}

    for name in b.models:
        with b.attempt(name):
            if name == "gpt2_generate_bf16":
                times = timed({"tycho": tycho(name), "f32": tycho("gpt2_generate")})
                b.report.against(f"{name}, against f32", times, ["f32"], 1)
            else:
                peers, goal = (["torch"], 10) if name == "gpt2_first_token" else (b.peers, 1.1)
                times = timed({"tycho": tycho(name)} | {who: peer(who, name) for who in peers})
                b.report.against(name, times, peers, goal)


def nan(b):
    """the time with check_nan over the time without"""
    for name in b.named or ["gpt_train"]:
        cases = {b.worker("tycho"): name, b.worker("tycho-check_nan"): f"{name} check_nan=1"}
        times = race(cases, 3 * b.rounds)
        b.report.add(name, ratio(times["tycho-check_nan"], times["tycho"]), listed(times), most=1.1)


def first(b):
    """the milliseconds that a first call, with an empty kernel cache, takes more than a warm one"""
    for name in b.named or ["gpt_train"]:
        rows = [row_of(b.tycho, b.folder / "run.lua", name) for _ in range(b.processes)]
        times = {key: [row[key] for row in rows] for key in ["first_call", "seconds"]}
        extra = median(row["first_call"] - row["seconds"] for row in rows)
        note = listed({"first": times["first_call"], "warm": times["seconds"]})
        b.report.add(name, extra * 1e3, note, most=100)


def jit(b):
    """what ty.jit costs over ty.program"""
    ours, traced = b.worker("tycho"), b.worker("tycho-jit")
    times = race({ours: "tiny_chain frames=30", traced: "tiny_chain frames=30 jit=1"}, 3 * b.rounds)
    extra = median(j - p for j, p in zip(times["tycho-jit"], times["tycho"])) / 1000  # statements
    b.report.add("tiny_chain, 30 deep: µs a statement", extra * 1e6, listed(times), most=0.15)
    times = race({ours: "gpt_train", traced: "gpt_train jit=1"}, 3 * b.rounds)
    b.report.add("gpt_train", ratio(times["tycho-jit"], times["tycho"]), listed(times), most=1.05)


def growing(b):
    """the time of a token with a cache that grows, over that of ty.jit at a fixed length"""
    for layers, width in [(30, 576), (8, 384)]:
        command = b.tycho, b.folder / "growing.lua", str(layers), str(width)
        rows = [row_of(*command) for _ in range(b.processes)]
        times = {key: [row[key] for row in rows] for key in rows[0]}
        for way, name, most in [("growing", "ty.jit", 1.1), ("eager", "eagerly", 2)]:
            what = f"{layers} layers of width {width}, {name}"
            b.report.add(what, ratio(times[way], times["fixed"]), listed(times), most=most)


def programs(b):
    """a program of 100,000 ops over one of 10,000, with gradients, from building to its result"""
    for kind in b.programs:
        with b.attempt(kind):
            command = b.tycho, b.folder / "programs.lua", kind
            takers = {ops: partial(row_of, *command, ops) for ops in ["10000", "100000"]}
            rows = alternate(takers, b.processes).values()
            for what, key, show in [("time", "seconds", duration), ("memory", "bytes", mebibytes)]:
                small, large = ([row[key] for row in size] for size in rows)
                note = f"{show(median(small))}, then {show(median(large))}"
                b.report.add(f"{kind}: {what}", ratio(large, small), note, most=15)


def memory(b):
    """the peak memory of Tycho's process over that of PyTorch's"""
    for name in b.named or ["gpt_train"]:
        peaks = {}
        for who in ["tycho", "torch"]:
            with b.start(who) as worker:
                worker.load(name)
                worker.ask("time 20")
                peaks[who] = worker.memory()
        note = ", ".join(f"{who} {mebibytes(peak)}" for who, peak in peaks.items())
        b.report.add(name, peaks["tycho"] / peaks["torch"], note, most=0.25)


def loading(b):
    """the peak memory of loading a model and running it, over its weights"""
    with tempfile.TemporaryDirectory(prefix="loading-") as folder:
        command = b.tycho, b.folder / "loading.lua", folder
        row_of(*command, "write")
        for way in ["module", "widened", "onnx", "tycho"]:
            rows = [row_of(*command, way) for _ in range(b.processes)]
            first, peak = min(row["first"] for row in rows), max(row["peak"] for row in rows)
            note = f"{mebibytes(peak)}; {duration(first)} to the first result"
            b.report.add(way, peak / rows[0]["weights"], note, most=1.25)


def cores(b):
    """the share of a call's time in instructions that are cut evenly for 16 cores"""
    output_of(["cmake", "--build", b.tycho.parent, "--target", "tycho_cores"])
    for name in ["transformer_infer", "gpt_train", "resnet50"]:
        what = made(b, name) if name in plan.ZOO_FAMILY else name
        row = row_of(b.tycho.with_name("tycho_cores"), b.folder / "cores.lua", what)
        note = f"{row['faster']:.1f} times as fast on 16, if memory keeps up"
        b.report.add(name, row["even"], note, least=0.97)


def scale(b):
    """growth at ten times the batch or the sequence, against the growth of the arithmetic"""
    for name in b.workloads:
        workload = plan.WORKLOADS[name]
        for key, size in workload.tenfold.items():
            text, flops = case(name, {key: size}), workload.work()[0]
            goal = round(workload.work(**{key: size})[0] / flops, 1) if flops else 10
            with b.attempt(text), b.start("tycho") as small, b.start("tycho-tenfold") as large:
                small.ask("name"), large.ask("name")
                empty = small.memory(), large.memory()
                times = race({small: name, large: text}, b.rounds)
                growth = ratio(times[large.name], times[small.name])
                b.report.add(f"{text}: time", growth, listed(times), most=goal)
                before, after = small.memory() - empty[0], large.memory() - empty[1]
                note = f"{mebibytes(before)}, then {mebibytes(after)} over an empty process"
                b.report.add(f"{text}: memory", after / before, note, most=goal)


def matmul(b):
    """OpenBLAS's time over Tycho's, worst cases; batch × m × n × k, T for a transposed operand"""
    b.report.say("  " + b.worker("openblas").ask("name"))
    shapes = [shape for family in b.shapes for shape in plan.PRODUCTS[family]]
    rows = []
    for (batch, m, n, k), bits, ta, tb in product(shapes, [32, 64], [0, 1], [0, 1]):
        name = f"f{bits} {'NT'[ta]}{'NT'[tb]} {batch} × {m} × {n} × {k}"
        text = case("matmul", dict(batch=batch, m=m, n=n, k=k, bits=bits, ta=ta, tb=tb))
        with b.attempt(name):
            times = race({b.worker(who): text for who in ["tycho", "openblas"]}, b.rounds // 3 or 1)
            rows.append(b.report.against(name, times, ["openblas"], 0.9, shown=False))
    rows.sort(key=lambda row: row["value"])
    misses = sum(not row["passed"] for row in rows)
    for row in rows[: max(10, misses)]:
        b.report.show(row)
    if rows:
        middle = median(row["value"] for row in rows)
        b.report.say(f"  {misses} of {len(rows)} miss; the median is {middle:.3g}")


def sparse(b):
    """PyTorch's time over Tycho's, for eager sparse products"""
    for sizes, kind in product(plan.SPARSE_SIZES, plan.SPARSE_PRODUCTS):
        name = "{} {size}², {entries} a row, by {width}".format(kind, **sizes)
        with b.attempt(name):
            text = case("sparse", sizes | {"product": kind})
            times = race({b.worker(who): text for who in ["tycho", "torch"]}, b.rounds)
            b.report.against(name, times, ["torch"], None)


def sharing(b):
    """the time beside a second process on the same cores over the time alone; 2 is a fair share"""
    pair = [b.worker("tycho"), b.worker("tycho-second")]

    def turn(workers):
        # Long enough for many of the scheduler's slices.
        for worker in workers:
            worker.send(f"time {5 * pair[0].repeats}")
        return max([float(worker.receive()) for worker in workers])

    for name in b.named or ["mlp_infer", "mlp_train", "gpt_train"]:
        for worker in pair:
            worker.load(name)
        times = alternate({"alone": partial(turn, pair[:1]), "shared": partial(turn, pair)}, b.rounds)
        b.report.add(name, ratio(times["shared"], times["alone"]), listed(times), most=3)


def idle(b):
    """the percentage of one core that is used in the second after a run"""
    worker = b.worker("tycho")
    worker.load("gpt_train")
    worker.send("time 1")
    worker.receive(stop=False)
    before = worker.cpu_seconds()
    time.sleep(1)
    b.report.add("after gpt_train", 100 * (worker.cpu_seconds() - before), most=1)
    worker.ask("name")


def overheads(b):
    """the fixed costs, and a sparse update in a small and a large table"""
    for script in ["overheads.lua", "sparse_step.lua"]:
        status(script)
        for line in output_of([b.tycho, b.folder / script]).splitlines():
            b.report.say(f"  {line}")


PARTS = {
    part.__name__: part
    for part in [
        check, speed, odd, sweep, zoo, models, nan, first, jit, growing, programs,
        memory, loading, cores, scale, matmul, sparse, sharing, idle, overheads,
    ]
}
