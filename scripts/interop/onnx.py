"""Checks Tycho against ONNX Runtime, in both directions.

ONNX's checker accepts what Tycho exports, and ONNX Runtime gives Tycho's results from it, or
fails where the program does. Tycho gives ONNX Runtime's results for Xenova/all-MiniLM-L6-v2,
which is fetched from the hub.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Otherwise this file would be imported in the place of the package.
sys.path = [entry for entry in sys.path if Path(entry).resolve() != HERE]

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException


def read_tensors(folder, prefix):
    protos = [onnx.load_tensor(str(path)) for path in folder.glob(f"{prefix}_*.pb")]
    return {proto.name: numpy_helper.to_array(proto) for proto in protos}


def run_peer(model, feed):
    session = onnxruntime.InferenceSession(str(model), providers=["CPUExecutionProvider"])
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feed)))


def compare(ours, theirs, **tolerances):
    """Gives the largest difference."""
    assert ours and ours.keys() == theirs.keys(), f"outputs {sorted(ours)} and {sorted(theirs)}"
    for name, value in ours.items():
        np.testing.assert_allclose(value, theirs[name], err_msg=name, strict=True, **tolerances)
        zeros = (value == 0) & (theirs[name] == 0)
        assert (np.signbit(value) == np.signbit(theirs[name]))[zeros].all(), f"the zeros of {name}"
    with np.errstate(invalid="ignore"):
        gaps = [np.abs(ours[name].astype(float) - theirs[name]) for name in ours]
    return max(gap.max(initial=0, where=~np.isnan(gap)) for gap in gaps)


def check_faults(model):
    for first in model.parent.glob(f"{model.stem}.*.fault_0.pb"):
        feed = read_tensors(model.parent, first.name.removesuffix("_0.pb"))
        try:
            run_peer(model, feed)
        except (Fail, InvalidArgument, RuntimeException):
            continue
        raise AssertionError(f"it gives a result for {feed}")


def check_export(model):
    onnx.checker.check_model(str(model), full_check=True)
    check_faults(model)
    firsts = sorted(model.parent.glob(f"{model.stem}.*.output_0.pb"))
    prefixes = [path.name.removesuffix("output_0.pb") for path in firsts]
    return max(
        compare(
            read_tensors(model.parent, prefix + "output"),
            run_peer(model, read_tensors(model.parent, prefix + "input")),
            rtol=1e-4,
            atol=1e-5,
        )
        for prefix in prefixes
    )


def check_minilm(tycho, model, folder):
    model = model or hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = np.random.default_rng(0).integers(1000, 30000, (3, 17))
    mask = (np.arange(17) < np.array([[17], [9], [2]])).astype(np.int64)
    feed = {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    for i, (name, value) in enumerate(feed.items()):
        onnx.save_tensor(numpy_helper.from_array(value, name), str(folder / f"input_{i}.pb"))
    subprocess.run([tycho, HERE / "onnx.lua", "run", folder, model], check=True)
    return compare(read_tensors(folder, "output"), run_peer(model, feed), rtol=0, atol=1e-4)


def report(name, check, *arguments):
    try:
        print(f"ok    {name} (differs by at most {check(*arguments):.1e})")
    except Exception as error:  # every check is reported, whichever fail
        print(f"FAIL  {name}: {error}")
        return False
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tycho", default="build/tycho", help="the command (%(default)s)")
    parser.add_argument("--minilm", metavar="FILE", help="a copy of its onnx/model.onnx")
    options = parser.parse_args()
    onnxruntime.set_default_logger_severity(4)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        subprocess.run([options.tycho, HERE / "onnx.lua", "export", folder], check=True)
        models = sorted(folder.glob("*.onnx"))
        passed = [report(f"ONNX Runtime runs {path.stem}", check_export, path) for path in models]
        passed.append(report("MiniLM", check_minilm, options.tycho, options.minilm, folder))
    return 0 if models and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
