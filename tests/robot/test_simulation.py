import math
from dataclasses import replace

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from sigvox import SigvoxError, robot
from sigvox.robot import task
from sigvox.robot.control import at_rest, control
from sigvox.robot.sighting import Tracker
from sigvox.robot.simulation.camera import photograph, rays
from sigvox.robot.simulation.scene import SHAPES, Scene, rise


def guided(env, seconds, scene=None, seed=0):
    """Steer by the true offset, and yield each step's observation and info."""
    observation, info = env.reset(seed=seed, options={"scene": scene})
    for _ in range(round(seconds * task.POLICY_HZ)):
        offset = info["offset_m"][:2]
        observation, _, failed, _, info = env.step(task.steer(offset, observation["force"], math.hypot(*offset) < 0.04))
        assert not failed
        yield observation, info


@pytest.mark.parametrize("condition", robot.CONDITIONS)
def test_gymnasiums_checker(condition):
    env = gymnasium.make("sigvox/Scan-v0", condition=condition, render_mode="rgb_array").unwrapped
    check_env(env)
    assert env.render().shape == (256, 256, 3)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("stiffness", "friction"), [(500, 0.5), (5000, 0.05)])
def test_the_phantom_is_as_stiff_as_it_says(shape, stiffness, friction):
    scene = Scene.draw(np.random.default_rng(1), "static")
    scene = replace(scene, shape=shape, stiffness_n_m=stiffness, friction=friction, target_m=np.zeros(2))
    *_, (_, info) = guided(robot.ScanEnv(), 6, scene)
    assert info["is_success"]
    assert info["forces_n"][:, 2].mean() / info["offset_m"][2] == pytest.approx(stiffness, rel=0.03)


@pytest.mark.parametrize("friction", [0.05, 0.4])
def test_sliding_meets_coulombs_friction(friction):
    scene = replace(
        Scene.draw(np.random.default_rng(1), "static"), shape=SHAPES[0], friction=friction, target_m=np.zeros(2)
    )
    list(guided(env := robot.ScanEnv(), 4, scene))
    forces = [env.step(np.array([1.0, 0, 0]))[4]["forces_n"] for _ in range(12)][-1].mean(0)
    assert -forces[0] / forces[2] == pytest.approx(friction, rel=0.05)


def test_the_servo_lags_by_30_ms():
    env = robot.ScanEnv()
    start = env.reset(seed=0)[0]["pose"][:3]
    model, data = env.world.model, env.world.data
    assert start == pytest.approx(env.world.scene.start_m, abs=1e-6)
    before, gaps = data.qpos[0], []
    data.ctrl[0] += 0.01
    for _ in range(100):
        gaps.append(1 - (data.qpos[0] - before) / 0.01)
        mujoco.mj_step(model, data)
    assert sum(gaps) * task.TICK_S == pytest.approx(0.03, abs=0.003)


@pytest.mark.parametrize("stiffness", [500, 5000])
def test_the_controller_is_stable_with_dead_time_as_well(stiffness):
    state, command, height, queue, forces = at_rest(np.zeros(3)), np.zeros(3), 0.0, [0.0] * 2, []
    for _ in range(1200):
        forces.append(stiffness * max(-0.01 - height, 0))
        control(state, np.array([0, 0, -8.0]), np.array([0, 0, forces[-1]]), False, 0.2, command)
        queue.append(command[2])
        height += (queue.pop(0) - height) * (1 - math.exp(-task.TICK_S / 0.03))
    assert max(forces) < 12
    assert forces[-100:] == pytest.approx([8] * 100, abs=0.02)


@pytest.mark.parametrize("seed", range(6))
def test_the_camera_sees_what_mujocos_rays_do(seed):
    (env := robot.ScanEnv("occluded")).reset(seed=seed)
    world, camera = env.world, env.world.scene.camera
    directions, hit = rays(camera, 32).reshape(-1, 3), np.zeros(1, np.int32)
    theirs = np.array(
        [mujoco.mj_ray(world.model, world.data, camera[0], ray, None, True, -1, hit) for ray in directions]
    )
    table = -camera[0, 2] / directions[:, 2]
    assert photograph(world, 32)[1].ravel() == pytest.approx(
        np.where(theirs < 0, table, np.minimum(theirs, table)), abs=1e-6
    )


def test_the_forearm_covers_a_third_of_the_phantom():
    env, shares = robot.ScanEnv("occluded"), []
    for seed in range(40):
        env.reset(seed=seed)
        depths = [photograph(env.world, 64)[1]]
        for geom in ("forearm", "phantom"):
            env.world.data.geom(geom).xpos[2] = -1
            depths.append(photograph(env.world, 64)[1])
        shares.append((depths[0] != depths[1])[depths[1] != depths[2]].mean())
    assert np.mean(shares) == pytest.approx(1 / 3, abs=0.03)


@pytest.mark.parametrize(("condition", "depth"), [("breathing-quiet", 0.01), ("breathing-deep", 0.03), ("static", 0)])
def test_breaths_are_as_deep_as_defined(condition, depth):
    breath = Scene.draw(np.random.default_rng(0), condition).breath
    assert np.ptp([rise(breath, time) for time in np.arange(0, 60, 0.05)]) == pytest.approx(depth, rel=0.11)


@pytest.mark.parametrize("condition", ["moved", "shoved"])
def test_a_disturbance_is_5_cm_and_success_counts_afresh(condition):
    scene = replace(Scene.draw(np.random.default_rng(3), condition), shape=SHAPES[0], friction=0.05, delay_s=3.0)
    env = robot.ScanEnv()
    infos = [info for _, info in guided(env, 6, scene)]
    touched = next(index for index, info in enumerate(infos) if info["forces_n"][-1, 2] > 2)
    if condition == "shoved":
        assert len(infos) > touched + 72
        assert max(math.hypot(*info["offset_m"][:2]) for info in infos[touched + 60 :]) == pytest.approx(
            0.05, abs=0.003
        )
    assert not any(info["is_success"] for info in infos)
    infos = [info for _, info in guided(env, 10, scene)]
    assert infos[-1]["is_success"]
    assert math.dist(env.world.phantom_m[:2], scene.position_m) == pytest.approx(
        0.05 * (condition == "moved"), abs=1e-4
    )


@pytest.mark.parametrize("organ", ["spine", "bladder"])
def test_the_ultrasound_needs_contact_and_shows_where_the_target_is(organ):
    env, tracker = robot.ScanEnv("hidden", organ=organ), Tracker()
    steps = list(guided(env, 4))
    assert steps[0][0]["ultrasound"].max() < 20 < steps[-1][0]["ultrasound"].mean()
    assert steps[0][1]["terms"]["likeness"] == 0
    assert steps[-1][1]["terms"]["likeness"] > 0.2
    observation, info = steps[-1]
    for _ in range(80):
        observation, *_, info = env.step(task.steer(info["offset_m"][:2] - (0.012, -0.008), observation["force"]))
        seen = tracker.update(observation["ultrasound"], env.template, observation["pose"], observation["force"][2])
    assert math.dist(seen[:2], (0.012, -0.008)) < 0.007  # half of the way: enough to home in on


@pytest.mark.parametrize(
    ("setup", "action", "failure"), [("impedance", [0, 0, 1], "force"), ("admittance", [0, 0, -1], "workspace")]
)
def test_failures_end_the_episode(setup, action, failure):
    env, failed = robot.ScanEnv(setup=robot.Setup(setup)), False
    env.reset(
        seed=0, options={"scene": replace(Scene.draw(np.random.default_rng(0), "static"), position_m=np.zeros(2))}
    )
    while not failed:
        _, reward, failed, over, info = env.step(np.array(action, float))
        assert not over
    assert (info["failure"], reward < -10) == (failure, True)
    with pytest.raises(SigvoxError, match="three finite numbers"):
        env.step(np.array([0, np.nan, 0]))
