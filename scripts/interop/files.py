"""Checks that NumPy, safetensors and Pillow read what Tycho writes, and that Tycho reads theirs.

    python scripts/interop/files.py [--tycho build/tycho]

Each file is written here, loaded and saved again by files.lua, and compared with what it came from.
Needs numpy, safetensors and pillow.
"""

import argparse
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from PIL import Image

DTYPES = ["bool", "int8", "uint8", "int32", "int64", "float16", "float32", "float64"]
SHAPES = [(), (5,), (0, 3), (2, 3, 4), (200, 101)]
RANDOM = np.random.default_rng(0)


def array(dtype, shape):
    numbers = np.asarray(RANDOM.uniform(-100, 100, shape))
    if dtype == "bool":
        return np.asarray(numbers > 0)
    return np.asarray(abs(numbers) if dtype == "uint8" else numbers).astype(dtype)


def same(wanted, got):
    if isinstance(wanted, dict):
        return set(wanted) == set(got) and all(same(wanted[name], got[name]) for name in wanted)
    return (wanted.dtype, wanted.shape, wanted.tobytes()) == (got.dtype, got.shape, got.tobytes())


def arrays(folder):
    """Writes files, and gives each one's name with a check of the file that Tycho makes of it."""
    tensors = {f"{dtype}/größe{shape}": array(dtype, shape) for dtype in DTYPES for shape in SHAPES}
    for i, x in enumerate(tensors.values()):
        np.save(folder / f"{i}.npy", x)
        yield f"{i}.npy", lambda path, x=x: same(x, np.load(path))

    cube = array("float64", (2, 3, 4))
    np.save(folder / "fortran.npy", np.asfortranarray(cube.astype(">f8")))
    yield "fortran.npy", lambda path: same(cube, np.load(path))

    def archive_of(wanted):
        return lambda path: zipfile.ZipFile(path).testzip() is None and same(wanted, np.load(path))

    many = {str(i): np.asarray(i) for i in range(70000)}  # more than ZIP counts in 16 bits
    for name, save, wanted in [
        ("stored.npz", np.savez, tensors),
        ("deflated.npz", np.savez_compressed, tensors),
        ("empty.npz", np.savez, {}),
        ("many.npz", np.savez, many),
    ]:
        save(folder / name, **wanted)
        yield name, archive_of(wanted)

    safetensors.numpy.save_file(tensors, folder / "all.safetensors")
    yield "all.safetensors", lambda path: (
        same(tensors, safetensors.numpy.load_file(path))
        and safetensors.safe_open(path, "numpy").metadata() == {"format": "pt"}
    )

    header = b'{"x":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}}'
    halves = len(header).to_bytes(8, "little") + header + b"\xc0\x3f\x20\xc0"
    (folder / "bf16.safetensors").write_bytes(halves)
    yield "bf16.safetensors", lambda path: (
        safetensors.deserialize(path.read_bytes()) == safetensors.deserialize(halves)
    )


def images(folder):
    for i, shape in enumerate([(5, 7), (5, 7, 2), (5, 7, 3), (5, 7, 4)]):
        x = array("uint8", shape)
        Image.fromarray(x).save(folder / f"{i}.png")
        yield f"{i}.png", lambda path, x=x: same(x, np.asarray(Image.open(path)))

    y, x = np.mgrid[0:50, 0:70]
    ramp = np.stack([x * 3, y * 4, x + y], -1)
    Image.fromarray(ramp.astype("uint8")).save(folder / "ramp.jpg", quality=95)
    yield "ramp.jpg", lambda path: abs(np.asarray(Image.open(path)) - ramp).mean() < 2


def is_checkpoint(path):
    run = safetensors.safe_open(path, "numpy")
    weight = np.arange(1, 7, dtype="float32").reshape(2, 3)
    return same(weight, run.get_tensor("model.weight")) and run.metadata()["version"] == "1"


def is_program(path):
    program = safetensors.safe_open(path, "numpy")
    weight, metadata = np.arange(1, 7, dtype="float32").reshape(2, 3), program.metadata()
    is_described = metadata["version"] == "1" and metadata["program"].startswith("program {")
    return is_described and same(weight, program.get_tensor("variable/weight"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tycho", default="build/tycho", help="the command (%(default)s)")
    tycho = parser.parse_args().tycho
    with tempfile.TemporaryDirectory() as theirs, tempfile.TemporaryDirectory() as ours:
        checks = dict([*arrays(Path(theirs)), *images(Path(theirs))])
        script = Path(__file__).with_suffix(".lua")
        subprocess.run([tycho, script, theirs, ours, *checks], check=True)
        checks |= {"run": is_checkpoint, "program.tycho": is_program}
        failed = [name for name, check in checks.items() if not check(Path(ours) / name)]
    for name in failed:
        print(f"FAIL  {name}")
    print(f"files: {len(checks) - len(failed)} passed, {len(failed)} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
