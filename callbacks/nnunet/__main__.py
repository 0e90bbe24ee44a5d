"""Print the value for `nnUNet_extTrainer`: the folders that it already has, and then ours."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    ours = str(Path(__file__).absolute().with_name("search"))
    others = [each for each in os.environ.get("nnUNet_extTrainer", "").split(os.pathsep) if each not in ("", ours)]  # noqa: SIM112
    print(os.pathsep.join([*others, ours]))
    if find_spec("nnunetv2") is None:
        sys.exit(f"error: {sys.executable} has no nnU-Net. Install aortaseg-metrics with its extra: '.[nnunet]'.")
