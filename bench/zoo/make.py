"""Makes a model of the zoo and its inputs: python -m zoo.make NAME FOLDER."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch

import plan

if __name__ == "__main__":
    name, folder = sys.argv[1], Path(sys.argv[2])
    maker = getattr(import_module(f"zoo.{plan.ZOO_FAMILY[name]}"), name)
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    np.random.seed(0)
    feed: dict[str, Any] = maker(folder)
    np.savez(folder / "inputs.npz", **feed)  # last, since it marks the folder as complete
