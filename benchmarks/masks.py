"""Scores AttentionCapture's masks on true scenes of the demo model's world, whose shapes' places are known."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from harness.environment import enter

enter()

import argparse

from comfyui_conform.nodes.host.demo_model import WEIGHTS, load_demo

from harness.mask_scores import mask_scores

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--weights", type=Path, default=WEIGHTS, help="another run of demo/train.py")
scores = mask_scores(*load_demo(parser.parse_args().weights), count=120)
for name, values in scores.items():
    print(f"{name}: mean {values.mean():.3f}, from {values.min():.3f} to {values.max():.3f}")
