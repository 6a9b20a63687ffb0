"""ONNX Runtime's side of the zoo, as run.lua is Tycho's: python -m zoo.ort FOLDER THREADS RESULTS."""

import json
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

from peers import timing
from turns import resident

if __name__ == "__main__":
    folder, options = Path(sys.argv[1]), onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = int(sys.argv[2]), 3
    feed = dict(np.load(folder / "inputs.npz"))
    load, session = timing.timed(
        lambda: onnxruntime.InferenceSession(folder / "model.onnx", options)
    )
    call = partial(session.run, None, feed)
    first, outputs = timing.timed(call)
    row = {"start": load + first, "seconds": timing.typical(call), "peak": resident(os.getpid())}
    np.savez(sys.argv[3], **{o.name: x for o, x in zip(session.get_outputs(), outputs)})
    print(json.dumps(row))
