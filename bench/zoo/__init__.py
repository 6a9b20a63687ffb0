"""ONNX models as users export them, beside ONNX Runtime. Each is made once, and kept in a folder."""

import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import plan
from report import duration, mebibytes
from turns import Failure, output_of, row_of, status

if TYPE_CHECKING:
    from compare import Bench


def made(b: "Bench", name: str) -> Path:
    folder = b.zoo / name
    if not (folder / "inputs.npz").exists():
        status(f"making {folder}")
        output_of([sys.executable, "-m", "zoo.make", name, folder])
    return folder


def worst_error(wanted_file: Path, got_file: Path) -> float:
    """The largest difference in any output, over the largest value of that output."""
    import numpy as np

    wanted, got, errors = np.load(wanted_file), np.load(got_file), [0.0]
    for name, a in wanted.items():
        b = got.get(name)
        if b is None or (a.shape, a.dtype) != (b.shape, b.dtype):
            raise Failure(f"the output {name}, which is missing or has another shape or dtype")
        if a.size:
            errors.append(np.abs(a.astype(float) - b).max() / (np.abs(a).max() or 1))
    return float(np.max(errors))


def measure(b: "Bench", name: str, scratch: Path) -> tuple[dict[str, dict[str, float]], float]:
    """The least of each figure over the processes of each side, and the worst error."""
    folder, theirs, ours = made(b, name), scratch / "ort.npz", scratch / "tycho.npz"
    rows: dict[str, list[dict[str, float]]] = {"ort": [], "first": [], "warm": []}
    worst = 0.0
    for _ in range(b.processes):
        status(name)
        rows["ort"].append(row_of(sys.executable, "-m", "zoo.ort", folder, b.threads, theirs))
        for mode in ["first", "warm"]:
            rows[mode].append(row_of(b.tycho, b.folder / "zoo/run.lua", folder, mode, ours))
            error = worst_error(theirs, ours)
            if not error <= plan.ZOO_TOLERANCES.get(name, 1e-3):
                raise Failure(f"the results, which differ from ONNX Runtime's by {error:.1e}")
            worst = max(worst, error)
    least = {side: {k: min(row[k] for row in rs) for k in rs[0]} for side, rs in rows.items()}
    return least, worst


def add_model(b: "Bench", name: str, goal: float | None) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="zoo-") as scratch:
        sides, error = measure(b, name, Path(scratch))
    ort, first, warm = sides["ort"], sides["first"], sides["warm"]
    note = f"; to the first result {duration(first['start'])}, ort {duration(ort['start'])}"
    note += f"; peak {mebibytes(warm['peak'])}, ort {mebibytes(ort['peak'])}; error {error:.0e}"
    times = {"tycho": [warm["seconds"]], "ort": [ort["seconds"]]}
    return b.report.against(name, times, ["ort"], goal, note, sides=sides, error=error)


def zoo(b: "Bench") -> None:
    """ONNX models in fresh processes: ONNX Runtime's best time over Tycho's"""
    ratios = {}
    for name in filter(b.match.search, b.zoo_models):
        is_float = name not in plan.ZOO["quantized"]
        with b.attempt(name, is_optional=name in plan.ZOO_REFUSED):
            row = add_model(b, name, 1 if is_float else None)
            if is_float:
                ratios[name] = row["value"]
    further = {name: ratios.pop(name) for name in plan.ZOO_FURTHER if name in ratios}
    is_whole = ratios.keys() == plan.ZOO_FAMILY.keys() - {*plan.ZOO["quantized"], *plan.ZOO_FURTHER}
    b.report.summarize("float models", ratios, 1.3 if is_whole else None)
    b.report.summarize("further float models", further, None)
