"""Scores AttentionCapture's masks on true scenes of the demo model's world, whose animals' places are known."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from harness.environment import enter

enter()

import argparse

from comfyui_conform.nodes.host.demo_model import WEIGHTS, load_demo

from benchmarks.mask_scores import mask_scores

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--weights", type=Path, default=WEIGHTS, help="another run of demo/train.py")
for name, score in mask_scores(*load_demo(parser.parse_args().weights)[:2]).items():
    print(f"{name}: {score:.2f}")
