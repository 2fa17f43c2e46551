"""`sigvox robot`."""

from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sigvox.cli.common import MM, Device, Fanning, Json, Seed, Threads, aligned, bundled, group, output, report
from sigvox.core.errors import SigvoxError
from sigvox.core.progress import bar

app = group("A scanning robot, in a simulator or on a real arm. For phantoms, not people.")
_POLICY = "default, camera, or a folder from `robot train`."
Condition = Annotated[str, Option(help="static, moved, shoved, occluded, breathing-quiet, breathing-deep or hidden.")]
Organ = Annotated[str | None, Option(help="spine, bladder or new-spine.  [in the simulator: either of the first two]")]
Template = Annotated[
    Path | None,
    Option(metavar="IMAGE", help="The target as it should look: 128 mm square, centred.  [default: the organ's own]"),
]


@dataclass
class Rig:
    controller: Annotated[str | None, Option(help="admittance or impedance.  [default: the policy's]")] = None
    camera_size: Annotated[int | None, Option(help="64, 128, 192 or 256 pixels.  [default: the policy's]")] = None
    template: Template = None

    def setup(self, policy: Any) -> Any:
        from sigvox import robot

        own = policy.setup if isinstance(policy, robot.Policy) else robot.Setup()
        return robot.Setup(
            self.controller or own.controller, own.camera_px if self.camera_size is None else self.camera_size
        )

    def picture(self) -> Any:
        from sigvox import robot

        return robot.load_template(self.template) if self.template else None


@dataclass
class Hardware:
    robot: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Universal Robots arm, in place of the simulator.")
    ] = None
    images: Annotated[str | None, Option(metavar="HOST[:PORT]", help="Its OpenIGTLink image server.")] = None
    devices: Annotated[tuple[str, str], Option(help="The server's names for the camera and the scanner.")] = (
        "Camera",
        "Image",
    )
    arm: Annotated[bool, Option("--arm", help="Let the real arm move. Nothing is contacted without it.")] = False
    max_force: Annotated[float, Option(metavar="N", help="The guard stops the arm past this.")] = 25.0
    max_speed: Annotated[float, Option(metavar="MM/S", help="The arm keeps under this.")] = 250.0
    reach: Annotated[float, Option(metavar="MM", help="Sideways from where it is armed.")] = 260.0
    depth: Annotated[float, Option(metavar="MM", help="Down from where it is armed.")] = 150.0
    stale: Annotated[
        float, Option(metavar="MS", help="The age at which any input stops the arm, and its watchdog's time.")
    ] = 90.0

    @property
    def asked(self) -> bool:
        return self.arm or self.robot is not None or self.images is not None

    def connect(self, setup: Any, template: Any, organ: str | None, seconds: float) -> Any:
        from sigvox import robot
        from sigvox.robot.simulation.scene import standard_template

        if template is None and organ is None:
            raise SigvoxError("a real arm must be told what to look for: give --template, or --organ")
        limits = robot.Limits(self.max_force, self.max_speed * MM, self.reach * MM, self.depth * MM, self.stale * 1e-3)
        options: dict[str, Any] = {
            "armed": self.arm,
            "setup": setup,
            "limits": limits,
            "devices": self.devices,
            "seconds": seconds,
        }
        template = standard_template(organ) if template is None else template
        return robot.HardwareEnv.connect(self.robot or "", self.images or "", template, **options)


def _in_words(score: dict[str, Any]) -> str:
    text = "Success {:.1%} [{:.1%}, {:.1%}]".format(score["success_rate"], *score["success_interval"])
    error = "no contact" if score["force_rms_n"] is None else f"force error {score['force_rms_n']:.2f} N RMS"
    return f"{text} in {score['episodes']} episodes, {error}, peak {score['peak_force_n']:.1f} N."


@app.command()
@bundled
def train(
    folder: Annotated[Path, output("The folder for the policy.")],
    rig: Rig,
    hardware: Hardware,
    senses: Annotated[
        str | None,
        Option(
            help="all, camera, or an ablation: autoencoder, reward-encoder or pixels.  [default: all, or the start's]"
        ),
    ] = None,
    steps: Annotated[int, Option(help="PPO's. 0 keeps the start's policy.")] = 200_000,
    state_steps: Annotated[
        int | None, Option(help="The state model's batches. 0 keeps the start's.  [default: 8000, or 0 with --start]")
    ] = None,
    start: Annotated[str | None, Option(help=f"Train on from this: {_POLICY}")] = None,
    organ: Organ = None,
    seed: Seed = 0,
    device: Device = "cpu",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Train a state model and then a policy. After a kill, the same command carries on."""
    from sigvox import robot
    from sigvox.core import presets

    origin, template = robot.Policy.load(start) if start else None, rig.picture()
    state_steps = (0 if origin else robot.Plan.state_steps) if state_steps is None else state_steps
    plan = robot.Plan(senses or (origin.card["senses"] if origin else "all"), steps, state_steps, organ, seed)
    setup = rig.setup(origin)
    presets.check_free(folder)
    if hardware.asked:
        if not origin or origin.card["senses"] != plan.senses:
            raise SigvoxError("an untrained policy must not drive a real arm: give --start, and keep its senses")
        origin.check_fits(setup)
    with (
        hardware.connect(setup, template, organ, 20) if hardware.asked else nullcontext() as env,
        bar("Training") as progress,
    ):
        policy = robot.train(
            folder,
            plan,
            setup,
            start=origin,
            template=template,
            env=env,
            device=device,
            threads=threads,
            progress=progress,
        )
    report(
        as_json, {"output": folder, **policy.card}, f"Wrote {folder}: score it with `sigvox robot evaluate --policy`."
    )


@app.command()
@bundled
def evaluate(
    rig: Rig,
    policy: Annotated[str, Option(help=f"baseline, {_POLICY}")] = "default",
    condition: Condition = "static",
    episodes: int = 200,
    organ: Organ = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Score a policy in the simulator, on seeds that training never uses."""
    from sigvox import robot

    chosen = policy if policy == "baseline" else robot.Policy.load(policy)
    options: dict[str, Any] = {"seed": seed, "setup": rig.setup(chosen), "organ": organ, "template": rig.picture()}
    with bar("Running episodes") as progress:
        score = robot.evaluate(chosen, condition, episodes, progress=progress, **options)
    report(as_json, score, _in_words(score))


@app.command()
@bundled
def run(
    rig: Rig,
    hardware: Hardware,
    policy: Annotated[str, Option(help=_POLICY)] = "default",
    organ: Organ = None,
    seconds: Annotated[float, Option(min=1, max=3600)] = 20.0,
    as_json: Json = False,
) -> None:
    """Find the target with a real arm, hold the probe on it, and lift it again."""
    from sigvox import robot
    from sigvox.robot.evaluation import episode, summarise

    chosen = robot.Policy.load(policy)
    chosen.check_fits(setup := rig.setup(chosen))
    with hardware.connect(setup, rig.picture(), organ, seconds) as env:
        score = summarise([episode(env, chosen, 0, whole=True)])
    report(as_json, score, _in_words(score))


@app.command()
@bundled
def scan(
    folder: Annotated[Path, output("The folder for report.html, scan.mp4 and force.png.")],
    rig: Rig,
    hardware: Hardware,
    policy: Annotated[str, Option(help=_POLICY)] = "default",
    model: Annotated[str, Option(help="The segmenter: bladder, or a folder from `seg train`.")] = "bladder",
    condition: Condition = "static",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Find a bladder, sweep it, and measure its volume."""
    from sigvox import robot, seg
    from sigvox.robot.scanning import SECONDS, Scan

    chosen, segmenter, template = robot.Policy.load(policy), seg.Segmenter.load(model), rig.picture()
    chosen.check_fits(setup := rig.setup(chosen))
    folder.mkdir(parents=True, exist_ok=True)
    simulator = robot.ScanEnv(condition, setup, organ="bladder", template=template, seconds=SECONDS)
    if hardware.asked and condition != "static":
        raise SigvoxError("--condition is the simulator's: leave it out with a real arm")
    result = Scan()
    try:
        with hardware.connect(setup, template, "bladder", SECONDS) if hardware.asked else simulator as env:
            robot.scan(env, chosen, model=segmenter, seed=seed, into=result)
    except SigvoxError as error:
        if not result.views:
            raise
        result.save_trace(folder / "failed")
        raise SigvoxError(f"{error}. Its video and forces are in {folder / 'failed'}") from error
    truth = None if hardware.asked else simulator.world.scene.organ.volume_m3
    path = result.save(folder, truth)
    text = f"{result.volume_m3 * 1e6:.1f} mL" + (f", where the truth is {truth * 1e6:.1f}" if truth else "")
    facts = {"output": folder, "volume_m3": result.volume_m3, "true_volume_m3": truth, "found_s": result.found_s}
    report(as_json, facts, f"{text}. Wrote {path}.")


@app.command()
@bundled
def study(
    *,
    folder: Annotated[Path, output("The folder for report.html and results.json.")],
    steps: Annotated[int, Option(help="PPO's, for each pipeline and controller.")] = 1_000_000,
    state_steps: Annotated[int, Option(help="For the new spine's state model.")] = 1000,
    episodes: int = 200,
    seed: Seed = 0,
    fanning: Fanning,
    as_json: Json = False,
) -> None:
    """Run the published experiments, and say which findings hold. After a kill, run it again."""
    from sigvox.robot.study.run import Design, run_study

    design = Design(steps, state_steps, episodes, seed)
    with bar("Training and scoring") as progress, fanning.options() as options:
        results = run_study(folder, design, progress=progress, **options)
    lines = {
        v["finding"]: f"{'holds' if v['holds'] else 'does not hold'}: {v['evidence']}" for v in results["verdicts"]
    }
    report(as_json, {"output": folder, **results}, f"{aligned(lines)}\nWrote {folder / 'report.html'}.")
