"""zea's ABLE example from end to end: python examples/able_notebook.py PHANTOM_SCAN OTHER_SCAN FOLDER [STEPS].

Trains the published network on one frame against minimum variance, times the three beamformers, and tries the
network on a scan that it has not seen. The published network has a fixed size, so that scan is cut to its middle
elements. FOLDER/report.html has the loss curve, and FOLDER/results.html the rest.
"""

import sys
from dataclasses import replace
from pathlib import Path

from sigvox import us
from sigvox.core.progress import bar
from sigvox.report import page


def middle_elements(data, count):
    spare = (len(data.probe) - count) // 2
    keep = slice(spare, spare + count)
    probe = replace(data.probe, positions_m=data.probe.positions_m[keep], normals=data.probe.normals[keep])
    return replace(data, samples=data.samples[:, :, keep], probe=probe)


def main(phantom_path, other_path, folder, steps=1200):
    phantom = us.load(phantom_path).select(frames=0)
    other = middle_elements(us.load(other_path).select(frames=0), len(phantom.probe))
    with bar("Training") as progress:
        model = us.train(phantom, folder, start="published", f_number=0, steps=int(steps), progress=progress)
    count = sum(part.size for part in model.parameters())
    print(f"{count:,} parameters, trained in {model.card['training']['seconds']:.0f} s")

    methods = {"das": us.DelayAndSum(), "mv": us.MinimumVariance(subarray=len(phantom.probe) // 2), "able": model}
    sections = []
    for label, data in (("Training frame", phantom), ("Transfer", other)):
        result = us.compare(data, methods=methods, f_number=0)
        times = ", ".join(f"{name.upper()} {r.seconds:.3f} s" for name, r in result.results.items())
        text = f"ABLE sits {result.closeness()['able']:.1f}x closer to MV than DAS does. {times}."
        print(f"{label}: {text}")
        sections.append(page.Section(label, text, result.picture()))
    page.write(Path(folder) / "results.html", "The published ABLE network", sections)


if __name__ == "__main__":
    main(*sys.argv[1:])
