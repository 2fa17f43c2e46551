"""The docs' commands and Python, on simulated files of the names that they use."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer
from helpers import echoes
from PIL import Image

from sigvox import mri, seg, us
from sigvox.cli.main import app
from sigvox.seg.simulation import Organ

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands(page):
    """Those in blocks, and those in the text that have options."""
    text = page.read_text().replace("\\\n", " ")
    found = re.findall(r"^sigvox (.*)", "".join(re.findall(r"```sh\n(.*?)```", text, re.S)), re.M)
    return found + [line for line in re.findall(r"`sigvox ([^`]*)`", text) if " -" in line and "COMMAND" not in line]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_option_and_link_exists(page):
    for line in commands(page):
        command, words = typer.main.get_command(app), shlex.split(line, comments=True)
        while words and words[0] in getattr(command, "commands", ()):
            command = command.commands[words.pop(0)]
        known = {"--help", *(option for slot in command.params for option in slot.opts)}
        given = words[: words.index("--")] if "--" in words else words
        assert {word for word in given if re.match(r"--?[a-zA-Z]", word)} <= known, line
    for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()


@pytest.fixture
def files(run):
    us.save(echoes([(0, 0.015), (0.002, 0.02)]), "scan.uff")
    assert run("pat simulate --sensors 64 -o scan.hdf5")[0] == 0
    full = mri.simulate(shape=(48, 48), coils=4)
    mri.save_kspace(full, "full.cfl")
    mri.save_kspace(mri.undersample(full, acceleration=2), "part.npz")
    Path("part.npz").rename("scan.h5")
    picture, mask = Organ((0.03, 0.03, 0.02)).picture((0, 0, -0.05), 0, (200, 256), 5e-4)
    Path("scans").mkdir()
    for name, values in (("scan.png", picture), ("scans/a.png", picture), ("scans/a_mask.png", mask)):
        Image.fromarray(values).save(name)
    shutil.copy("scan.uff", "scans")


@pytest.mark.parametrize(
    ("page", "wanted"),
    [
        ("README.md", r"(us|pat|mri|seg|robot|batch) .*-o"),
        ("docs/batches.md", "batch"),
        ("docs/photoacoustics.md", "pat (recon|compare|simulate) "),
        ("docs/mri.md", "mri (recon|undersample|compare) "),
        ("docs/segmentation.md", "seg (predict|evaluate) "),
    ],
)
def test_the_commands_run(files, run, page, wanted):
    lines = [line.partition("#")[0] for line in commands(ROOT / page) if re.match(wanted, line)]
    assert lines
    for line in lines:
        code, _, err = run(line)
        assert code == 0, (line, err)


@pytest.mark.parametrize(
    ("page", "holds"),
    [
        ("seg-models.md", lambda names: np.shape(names["mask"]) == (480, 640)),
        ("robot.md", lambda names: names["info"]["is_success"]),
    ],
)
def test_the_python_runs(files, page, holds):
    seg.export("bladder", "model.onnx")
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1], names := {})
    assert holds(names)
