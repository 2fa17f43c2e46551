import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import result
from PIL import Image
from stable_baselines3 import PPO

from sigvox import SigvoxError, robot
from sigvox.robot.learning import ppo
from sigvox.robot.scanning import SECONDS
from sigvox.robot.senses import Senses
from sigvox.robot.study import findings
from sigvox.robot.study.run import Design, run_study


@pytest.mark.parametrize("condition", robot.CONDITIONS)
def test_the_default_policy(condition, run):
    score = result(run, f"robot evaluate --condition {condition} --episodes 6 --seed 7")
    assert score["success_rate"] == 1
    assert score["peak_force_n"] < 25
    assert score["force_rms_n"] < {"breathing-quiet": 0.3}.get(condition, 0.8)


def test_the_baseline_finds_all_but_a_hidden_target():
    assert robot.evaluate("baseline", "occluded", 5)["success_rate"] == 1
    assert robot.evaluate("baseline", "hidden", 4)["success_rate"] < 0.5


def test_the_camera_policy_succeeds_given_nothing_but_the_camera():
    env, policy, wins = robot.ScanEnv(seconds=7), robot.Policy.load("camera"), 0
    for seed in range(6):
        observation, agent, ended = env.reset(seed=seed)[0], policy.agent(), False
        while not ended:
            observation, _, failed, over, info = env.step(agent({"camera": observation["camera"]}))
            ended = failed or over or info["is_success"]
        wins += info["is_success"]
    assert wins >= 5
    with pytest.raises(KeyError):
        robot.Policy.load().agent()({"camera": observation["camera"]})


def test_the_policy_is_stable_baselines_own():
    policy, env = robot.Policy.load(), robot.ScanEnv()
    model = PPO("MlpPolicy", sensed := ppo.Sensed(env, Senses("all", policy.graph)), device="cpu")
    model.policy.load_state_dict({key: torch.tensor(values) for key, values in policy.part("ppo").items()})
    theirs = model.predict(sensed.reset(seed=3)[0], deterministic=True)[0]
    assert policy.agent()(env.reset(seed=3)[0]) == pytest.approx(theirs, abs=1e-5)


@pytest.mark.parametrize(("seed", "condition"), [(0, "static"), (1, "hidden"), (2, "breathing-deep")])
def test_a_scan_gives_the_volume(seed, condition):
    env = robot.ScanEnv(condition, organ="bladder", seconds=SECONDS)
    assert robot.scan(env, seed=seed).volume_m3 == pytest.approx(env.world.scene.organ.volume_m3, rel=0.1)


def test_a_scan_gives_no_volume_for_a_bone_or_after_a_lost_image():
    class Dry(robot.ScanEnv):
        def ultrasound(self, side=32):
            return super().ultrasound(side) * (side == 32 or not 170 < self._steps < 177)

    with pytest.raises(SigvoxError, match="bladder"):
        robot.scan(robot.ScanEnv(organ="spine", seconds=SECONDS))
    with pytest.raises(SigvoxError, match="image was lost"):
        robot.scan(Dry(organ="bladder", seconds=SECONDS))


def test_the_demo(run):
    assert run("demo robot -o out")[0] == 0
    assert {path.name for path in Path("out").iterdir()} == {"force.png", "report.html", "scan.mp4"}


class Prompt(robot.ScanEnv):
    """Pays at once for a push towards the target, so that a few thousand steps are enough."""

    def step(self, action):
        observation, _, failed, over, info = super().step(action)
        return observation, float(action[:2] @ np.sign(info["offset_m"][:2])), failed, over, info


def test_training_learns_and_resumes(tmp_path, monkeypatch):
    plan, start, shares = robot.Plan("reward-encoder", 3 * ppo.ROLLOUT, 0), robot.Policy.load("camera"), []

    def progress(share):
        shares.append(share)
        if len(shares) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(ppo, "_SAVE_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        robot.train(tmp_path, plan, start=start, env=Prompt(seconds=1), progress=progress)
    policy = robot.train(tmp_path, plan, start=start, env=Prompt(seconds=1), progress=progress)
    assert shares[3] == 2 / 12
    env, gains = robot.ScanEnv(), []
    for seed in range(8):
        (observation, before), agent = env.reset(seed=seed), policy.agent()
        for _ in range(30):
            observation, *_, after = env.step(agent(observation))
        gains.append(np.hypot(*after["offset_m"][:2]) / np.hypot(*before["offset_m"][:2]))
    assert np.percentile(gains, 75) < 0.95, gains  # untrained, it stays where it is


def test_a_state_model_learns_from_scratch_at_another_size(run):
    card = result(run, "robot train -o own --state-steps 3 --steps 64 --camera-size 128 --controller impedance")
    assert card["setup"] == {"controller": "impedance", "camera_px": 128}
    assert (
        "not admittance control and a 128-pixel camera" in run("robot evaluate --policy own --controller admittance")[2]
    )
    assert "finished preset" in run("robot train -o own")[2]


def test_the_study(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "sigvox.robot.study.run.CONDITIONS", ("static", "moved", "shoved", "occluded", "breathing-deep")
    )
    results = run_study(tmp_path, Design(64, 2, 1))
    assert json.loads((tmp_path / "results.json").read_text())["learners"].keys() == {
        "camera",
        "autoencoder",
        "reward-encoder",
        "pixels",
        "admittance",
        "impedance",
    }
    old, new = robot.Policy.load("camera"), robot.Policy.load(tmp_path / "policies/new-spine")
    changed = {
        ".".join(key.split(".")[:2]) for key in old.weights if not np.array_equal(old.weights[key], new.weights[key])
    }
    assert "states.reward" in changed
    assert not any(key.startswith(("ppo", "states.image")) for key in changed)
    assert not results["verdicts"][0]["holds"]
    results["learners"]["camera"]["success_interval"] = (0.9, 1)
    assert findings.verdicts(results)[0]["holds"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("evaluate --template missing.png", "missing.png: cannot be read"),
        ("evaluate --template text.png", "text.png: cannot be read as a picture"),
        ("evaluate --template flat.png", "shows nothing to match"),
        ("evaluate --camera-size 256", "trained for admittance control and a 64-pixel camera"),
        ("evaluate --policy .", "is not a preset"),
        ("evaluate --condition windy", "no condition 'windy'"),
        ("train -o out --steps 0", "must come from a --start"),
    ],
)
def test_mistakes(run, line, cause):
    Path("text.png").write_text("not a picture")
    Image.new("L", (64, 64), 90).save("flat.png")
    code, _, err = run(f"robot {line}")
    assert (code, cause in err, err.count("\n")) == (2, True, 1), err


def test_a_failed_scan_leaves_its_trace(run, monkeypatch):
    monkeypatch.setattr("sigvox.robot.scanning.SECONDS", 1.0)
    code, _, err = run("robot scan -o out")
    assert code == 2 and "no bladder was found" in err
    assert sorted(path.name for path in Path("out/failed").iterdir()) == ["force.png", "scan.mp4"]
