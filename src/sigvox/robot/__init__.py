"""A scanning robot that finds its target from one camera and holds the contact force. For phantoms, not people."""
# ruff: noqa: E402 (a missing extra is named before anything needs it)

from sigvox.core.errors import require

require("mujoco", extra="robot", purpose="the robot")
require("gymnasium", extra="robot", purpose="the robot").register("sigvox/Scan-v0", "sigvox.robot:ScanEnv")

from sigvox.robot.evaluation import evaluate
from sigvox.robot.hardware.environment import HardwareEnv
from sigvox.robot.hardware.guard import Limits
from sigvox.robot.learning.run import Plan, train
from sigvox.robot.policy import Policy
from sigvox.robot.scanning import scan
from sigvox.robot.sighting import load_template
from sigvox.robot.simulation.environment import ScanEnv
from sigvox.robot.task import CONDITIONS, Setup

__all__ = [
    "CONDITIONS",
    "HardwareEnv",
    "Limits",
    "Plan",
    "Policy",
    "ScanEnv",
    "Setup",
    "evaluate",
    "load_template",
    "scan",
    "train",
]
