"""The guard on a simulated clock, and the real client libraries against a simulated controller on loopback."""

import json
import math
import socket
import subprocess
import sys
import time
from pathlib import Path
from threading import Event, Thread

import numpy as np
import pyigtl
import pytest

from sigvox import SigvoxError, robot
from sigvox.robot import task
from sigvox.robot.hardware.guard import Reading, Stopped
from sigvox.robot.hardware.images import ImageLink
from sigvox.robot.simulation.scene import standard_template

PRESS, TEMPLATE = np.zeros(3), standard_template("bladder")
PATIENT = robot.Limits(stale_s=1.0)  # a busy test machine must not trip the guard


class Bench:
    """A clock, an arm over a springy surface, and two image streams, all in one. `faults` overrides what is read."""

    surface = 0.16

    def __init__(self):
        self.now, self.tip, self.heading, self.faults, self.stops, self.commands = (
            0.0,
            np.array(task.HOME_M),
            0.0,
            {},
            [],
            [],
        )

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    @property
    def arrivals(self):
        return {name: self.faults.get(name, self.now // 0.04 * 0.04) for name in ("camera", "ultrasound")}

    def read(self):
        if "error" in self.faults:
            raise self.faults["error"]
        force = np.array([0, 0, 1000 * max(self.surface - self.tip[2], 0)])
        values = {
            "stamp_s": self.now,
            "tip_m": self.tip,
            "heading_rad": self.heading,
            "velocity_m_s": 0 * force,
            "force_n": force,
            "halted": False,
            "tilt_rad": 0.0,
        }
        return Reading(**{key: self.faults.get(key, value) for key, value in values.items()})

    def servo(self, tip_m, heading_rad):
        self.tip, self.heading = self.tip + (tip_m - self.tip) / 6, heading_rad
        self.commands.append(self.now)

    def stop(self):
        self.stops.append(self.now)

    def camera(self, side):
        return np.zeros((side, side, 3), np.uint8)

    def ultrasound(self, side):
        return TEMPLATE

    zero_force = wait = close = lambda self: None


def pressing(**limits):
    bench = Bench()
    env = robot.HardwareEnv(bench, bench, TEMPLATE, robot.Setup(), robot.Limits(**limits), clock=bench)
    env.reset()
    for _ in range(60):
        observation = env.step(PRESS)[0]
    assert observation["force"][2] == pytest.approx(8, abs=0.2)
    return bench, env


@pytest.mark.parametrize(
    ("fault", "value", "cause"),
    [
        ("force_n", np.array([0, 0, 26.0]), "force is over 25 N"),
        ("force_n", np.array([20, 20, 0.0]), "force is over 25 N"),
        ("velocity_m_s", np.array([0.3, 0, 0]), "speed is over"),
        ("tip_m", np.array([0.3, 0, 0.15]), "left the workspace"),
        ("tip_m", np.array([0.1, 0, 0.15]), "too far from the probe"),
        ("force_n", np.array([0, 0, np.nan]), "not a number"),
        ("tip_m", np.array([np.inf, 0, 0]), "not a number"),
        ("tilt_rad", 0.1, "tilts by over 5 degrees"),
        ("halted", True, "protective"),
        ("stamp_s", None, "arm's data is over 90 ms old"),
        ("camera", None, "camera's data"),
        ("ultrasound", None, "ultrasound's data"),
        ("error", RuntimeError("lost"), "lost"),
        ("error", KeyboardInterrupt("Ctrl-C"), "Ctrl-C"),
    ],
)
def test_each_fault_stops_the_arm_within_100_ms(fault, value, cause):
    bench, env = pressing()
    bench.faults[fault], began = bench.now if value is None else value, bench.now
    with pytest.raises(BaseException, match=cause):
        for _ in range(10):
            env.step(PRESS)
    assert 0 <= bench.stops[0] - began <= 0.1
    bench.faults.clear()
    for again in (env.reset, lambda: env.step(PRESS)):
        with pytest.raises(Stopped, match="arm it again"):
            again()
    assert bench.commands[-1] <= bench.stops[0]


@pytest.mark.parametrize("action", [[0, np.nan, 0], [0, 0], [np.inf, 0, 0]])
def test_a_bad_action_is_never_sent(action):
    bench, env = pressing()
    sent = len(bench.commands)
    with pytest.raises(Stopped, match="action"):
        env.step(np.array(action))
    assert (bench.stops, len(bench.commands)) == ([bench.now], sent)


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_a_fault_in_the_policy_stops_the_arm_at_once(error):
    bench, env = pressing()
    began = bench.now
    with pytest.raises(error), env:
        raise error
    assert bench.stops == [began]


def test_no_command_leaves_the_workspace():
    bench, env = pressing(reach_m=0.05)
    with pytest.raises(Stopped, match="command is outside"):
        for _ in range(100):
            env.step(np.array([1.0, 0, 0]))
    assert 0.04 < bench.tip[0] <= 0.05


def test_an_arm_that_is_pressing_already_is_not_zeroed():
    bench = Bench()
    bench.surface = 0.188
    with (
        pytest.raises(Stopped, match="touches something"),
        robot.HardwareEnv(bench, bench, TEMPLATE, robot.Setup(), robot.Limits(), clock=bench) as env,
    ):
        env.reset()
    assert bench.tip[2] > bench.surface


def test_the_guard_watches_a_parked_arm():
    bench, env = pressing()
    env.park()
    bench.faults["force_n"] = np.array([0, 0, 60.0])
    env._keeper.join(10)
    with pytest.raises(Stopped, match="force is over"):
        env.reset()


def test_a_speed_limit_slows_the_arm():
    bench, env = pressing(speed_m_s=0.05)
    for _ in range(20):
        env.step(np.array([1.0, 0, 0]))
    assert bench.tip[0] == pytest.approx(0.025, abs=0.003)


def test_a_clean_end_lifts_the_probe():
    bench, env = pressing()
    with env:
        assert env.step(PRESS)[4]["terms"]["likeness"] == pytest.approx(0.5, abs=0.01)
    assert bench.tip == pytest.approx(task.HOME_M, abs=0.002)
    assert len(bench.stops) == 1


def test_further_training_parks_the_arm_while_ppo_works(tmp_path, monkeypatch):
    from stable_baselines3 import PPO

    bench, heights, update = Bench(), [], PPO.train
    monkeypatch.setattr(PPO, "train", lambda model: (heights.append(bench.tip[2]), update(model)))
    monkeypatch.setattr("sigvox.robot.learning.ppo.ROLLOUT", 128)
    with robot.HardwareEnv(bench, bench, TEMPLATE, robot.Setup(), robot.Limits(reach_m=0.5), clock=bench) as env:
        policy = robot.train(tmp_path, robot.Plan(steps=64, state_steps=0), start="default", env=env)
    assert heights == pytest.approx([task.HOME_M[2]] * 2, abs=0.002)
    assert not np.array_equal(policy.weights["ppo.action_net.bias"], robot.Policy.load().weights["ppo.action_net.bias"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run --organ spine --arm", "give --robot and --images"),
        ("run --organ spine --robot 127.0.0.1 --images 127.0.0.1", "not armed"),
        ("scan -o out --robot 127.0.0.1 --images 127.0.0.1", "not armed"),
        ("train -o out --organ spine --robot 127.0.0.1 --images 127.0.0.1 --arm", "untrained policy"),
        ("run --organ spine --robot 127.0.0.1 --images 127.0.0.1 --arm --max-force 90", "force limit"),
    ],
)
def test_nothing_is_contacted_without_an_address_and_arming(run, monkeypatch, line, cause):
    for name in ("images.ImageLink", "ur.UrArm"):
        monkeypatch.setattr(f"sigvox.robot.hardware.{name}", lambda *_: pytest.fail("it connected"))
    code, _, err = run(f"robot {line}")
    assert (code, cause in err) == (2, True), err


@pytest.fixture
def server():
    """Sends pyigtl's own messages. `damage` spoils each ultrasound frame after its CRC is made."""
    listener, over = socket.create_server(("127.0.0.1", 0)), Event()
    state = {"address": f"127.0.0.1:{listener.getsockname()[1]}", "damage": False, "frozen": False, "spacing": 0.5}
    colours = np.broadcast_to(np.array([200, 100, 0], np.uint8), (1, 96, 128, 3))

    def serve():
        with listener, listener.accept()[0] as link:
            picture = TEMPLATE.repeat(8, 0).repeat(8, 1)[None]
            while not over.wait(0.02):
                scale = np.diag([state["spacing"]] * 3 + [1])
                picture[0, -1, -1] ^= not state["frozen"]
                scan = pyigtl.ImageMessage(picture, scale, device_name="Image").pack()
                try:
                    link.sendall(
                        pyigtl.ImageMessage(colours, device_name="Camera").pack()
                        + scan[:-1]
                        + bytes([scan[-1] ^ state["damage"]])
                    )
                except OSError:
                    return

    Thread(target=serve, daemon=True).start()
    yield state
    over.set()


@pytest.fixture
def controller():
    """controller(event): the next such event. controller(**fault) injects one."""
    command = [sys.executable, Path(__file__).with_name("ur_controller.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def talk(event="fault", **fault):
            if fault:
                print(json.dumps(fault), file=process.stdin, flush=True)
            return next(line for line in map(json.loads, process.stdout) if line["event"] == event)

        talk("ready")
        yield talk


@pytest.mark.parametrize("fault", ["damage", "frozen"])
def test_images_keep_their_scale_and_a_bad_frame_is_dropped(server, fault):
    link = ImageLink(server["address"], "Camera", "Image")
    assert (link.ultrasound(32) == TEMPLATE).all()
    assert link.camera(64)[5, 5].tolist() == [200, 100, 0]
    server["spacing"] = 1.0
    time.sleep(0.3)
    assert (link.ultrasound(32)[::2, ::2] == TEMPLATE[:16, 8:24]).all()
    server[fault] = True
    time.sleep(0.5)
    assert link.arrivals["camera"] - link.arrivals["ultrasound"] > 0.2
    link.close()


def test_ur_rtde_holds_the_force_and_stops_past_the_limit(server, controller):
    with (
        pytest.raises(Stopped, match="force is over"),
        robot.HardwareEnv.connect("127.0.0.1", server["address"], TEMPLATE, armed=True, limits=PATIENT) as env,
    ):
        assert env.reset()[0]["pose"] == pytest.approx([*task.HOME_M, 0], abs=1e-3)
        for _ in range(54):
            observation = env.step(np.array([0.1, 0, 0]))[0]
        true = controller("status", status=True)
        assert true["force"][2] == pytest.approx(8, abs=0.5)  # the sensor's offset of 2 N was zeroed
        assert true["pose"][:3] == pytest.approx([0.0215, -0.55, 0.152], abs=0.002)
        assert observation["pose"][3] == pytest.approx(2 * math.atan2(true["pose"][4], true["pose"][3]), abs=0.2)
        assert observation["pose"][3] > 0.3
        controller(force=[0, 0, 30])
        for _ in range(20):
            env.step(PRESS)
    assert controller("stop")["time"] < controller("script stopped")["time"]


def test_a_silent_arm_is_told_to_stop(server, controller):
    with (
        pytest.raises(Stopped, match=r"arm's data|too far"),
        robot.HardwareEnv.connect("127.0.0.1", server["address"], TEMPLATE, armed=True, limits=PATIENT) as env,
    ):
        env.reset()
        env.step(np.array([0, 0, -2 / 3]))
        began = controller(silent=True)["time"]
        for _ in range(60):
            env.step(np.array([0, 0, -2 / 3]))
    assert controller("stop")["time"] - began < 2.0


def test_the_arms_own_watchdog_covers_a_hung_policy(server, controller):
    with (
        pytest.raises(SigvoxError, match="arm it again"),
        robot.HardwareEnv.connect("127.0.0.1", server["address"], TEMPLATE, armed=True, limits=PATIENT) as env,
    ):
        assert controller("watchdog")["hz"] == 1
        env.reset()
        env.step(PRESS)
        controller("watchdog tripped")
        for _ in range(10):
            env.step(PRESS)


def test_the_policy_runs_from_the_command_line(server, controller, run):
    code, out, err = run(
        f"robot run --organ bladder --robot 127.0.0.1 --images {server['address']} --arm --seconds 1 "
        "--stale 1000 --json"
    )
    assert code == 0, err
    assert json.loads(out)["episodes"] == 1
    assert controller("stop")["pose"][:3] == pytest.approx([0, -0.55, 0.18], abs=0.003)
