"""The `sigvox` command. Each command imports the library only when it runs, so that help is instant."""

import atexit
import gc
import logging
import signal
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from sigvox.cli import batch, mri, pat, pat_options, robot, seg, us
from sigvox.cli.common import Json, Seed, Threads, aligned, bundled, group, output, report
from sigvox.cli.us_options import Scan
from sigvox.core.errors import SigvoxError, check_choice
from sigvox.core.progress import bar

app = group("From a scanner's raw signal to an image and a measurement. Try: sigvox demo -o demo")
app.add_typer(us.app, name="us")
app.add_typer(pat.app, name="pat")
app.add_typer(mri.app, name="mri")
app.add_typer(seg.app, name="seg")
app.add_typer(robot.app, name="robot")
app.command()(batch.batch)
_DEMOS = ("us", "pat", "mri", "seg", "robot")


@app.command()
def demo(
    field: Annotated[str, Argument(help="The field to show: us, pat, mri, seg or robot.")] = "us",
    folder: Annotated[Path, output("The folder for report.html.")] = Path("demo"),
    seed: Seed = 0,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Write a report from a simulated phantom, with no network."""
    check_choice("demo", field, _DEMOS)
    with bar("Simulating and reconstructing") as progress:
        path = import_module(f"sigvox.{field}.demo").demo(folder, seed=seed, threads=threads, progress=progress)
    report(as_json, {"output": path}, f"Wrote {path}: open it in a browser.")


@app.command()
@bundled
def info(scan: Scan, draft: us.Draft = None, as_json: Json = False) -> None:
    """Show what a file holds and how it will be read. For an unknown layout, draft a TOML description."""
    from sigvox.core.arrayfile import ArrayFile, sniff
    from sigvox.core.image import is_image
    from sigvox.mri import formats as kspace
    from sigvox.pat import formats as photoacoustic
    from sigvox.seg.formats.loading import is_scan
    from sigvox.us.formats import is_known

    if photoacoustic.recognises(scan.file):
        return pat.show(pat_options.Scan(scan.file, frames=scan.frames, sound_speed=scan.sound_speed), as_json)
    if kspace.recognises(scan.file) or (draft is None and not is_known(scan.file) and kspace.holds_kspace(scan.file)):
        return mri.show(mri.Scan(scan.file), as_json)
    if is_scan(scan.file):
        return seg.show(scan.file, as_json)
    if sniff(scan.file) == "npz" and is_image(ArrayFile(scan.file)):
        raise SigvoxError(f"{scan.file}: is an image that sigvox made, not a scan: open it with sigvox.Image.load")
    return us.show(scan, draft, as_json)


@app.command()
def samples(
    name: Annotated[str | None, Argument(help="The sample to download. Leave it out for the list.")] = None,
    folder: Annotated[Path | None, output("The folder to keep it in.  [default: the user's cache]")] = None,
    mirror: Annotated[str | None, Option(metavar="URL", help="Download from URL/NAME/FILE instead.")] = None,
    as_json: Json = False,
) -> None:
    """List public sample scans, or download one and print the path to open."""
    from sigvox.core.samples import download
    from sigvox.pat.samples import SAMPLES as PHOTOACOUSTIC
    from sigvox.us.samples import SAMPLES as ULTRASOUND

    known = ULTRASOUND | PHOTOACOUSTIC
    if name is None:
        listed = {
            key: {"description": s.description, "credit": s.credit, "licence": s.licence} for key, s in known.items()
        }
        lines = {key: "{description} ({credit}; {licence})".format(**entry) for key, entry in listed.items()}
        report(as_json, listed, aligned(lines))
    else:
        path = download(known, name, folder, mirror)
        logging.getLogger("sigvox").info("Credit: %s. Licence: %s.", known[name].credit, known[name].licence)
        report(as_json, {"output": path}, str(path))


def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit code. A user's mistake is a line or two on standard error, and code 2."""
    log, handler = logging.getLogger("sigvox"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    if arguments is None:  # the process is ours
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a kill tidies up as Ctrl-C does
        # Imports make a million objects that all live on, and collecting among them is much of a short command's time.
        gc.set_threshold(20_000)
        atexit.register(gc.freeze)
    try:
        return app(arguments, prog_name="sigvox", standalone_mode=False) or 0
    except typer.TyperException as error:
        message = error.format_message()
        print(message if message.startswith("Usage:") else f"error: {message} See --help.", file=sys.stderr)
    except (SigvoxError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
    except MemoryError:
        print("error: this machine ran out of memory: use a smaller grid, or fewer frames", file=sys.stderr)
    finally:
        log.removeHandler(handler)
    return 2
