"""The error of `robot scan`, in each condition in turn: python benchmarks/robot_scans.py [COUNT]."""

import sys

import numpy as np

from sigvox import SigvoxError, robot
from sigvox.robot.scanning import SECONDS

errors, count = [], int(sys.argv[1]) if sys.argv[1:] else 28
for seed in range(count):
    env = robot.ScanEnv(robot.CONDITIONS[seed % len(robot.CONDITIONS)], organ="bladder", seconds=SECONDS)
    try:
        errors.append(robot.scan(env, seed=1000 + seed).volume_m3 / env.world.scene.organ.volume_m3 - 1)
    except SigvoxError as error:
        print(seed, error)
worst = max(errors, key=abs)
print(f"{len(errors)} of {count} scans: mean {np.mean(errors):+.1%}, SD {np.std(errors):.1%}, worst {worst:+.1%}")
