"""Finding the scan in a screenshot, so that the names and dates around it can be blanked."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from sigvox.seg.windows import largest, median3, share, smallest

_WORKING_SIDE, _LEAST_SHARE = 640, 0.12


def scan_area(frames: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
    """A (z, x) mask: the convex hull of the large patches of speckle in some uint8 frames, within `allowed`.

    Speckle is what is neither flat, as backgrounds and banners are, nor a crowd of hard edges, as text is. Lettering
    that lies on the tissue itself stays inside.
    """
    step = -(-max(frames.shape[1:]) // _WORKING_SIDE)
    grey = frames[:, ::step, ::step].max(0)
    unit = max(round(max(grey.shape) / 110), 3)
    line = (1, (unit + 1) | 1)
    contrast = largest(grey, 3) - smallest(grey, 3)
    # A letter's upright stroke is thin, and stands on an even background. Tissue lies in level lines.
    ground = largest(smallest(grey, line), line)
    stroke = (grey - ground > 50) & (ground - smallest(ground, 2 * unit + 1) < 12)
    paper = smallest(largest(grey, line), line)
    # Dark letters stand on paper that is most of what is near, which speckle clipped at white is not.
    bare = largest(paper, 2 * unit + 1) - grey < 6
    stroke |= (paper - grey > 100) & (largest(paper, 2 * unit + 1) - paper < 6) & (share(bare, 4 * unit + 1) > 0.45)
    # Small letters run together. They still make more hard edges on that background than a scan's one border does.
    sideways = largest(grey, (1, 3)) - smallest(grey, (1, 3))
    edge = (sideways > 60) & (smallest(grey, 3) <= smallest(grey, 3 * unit) + 6)
    strokes, edges = (share(m, n * unit + 1) for m, n in ((stroke, 2), (edge, 4)))
    text = largest((strokes > 0.12) | (edges > 0.25), unit)
    flat = largest(largest(contrast, (1, 4 * unit)) == 0, (3, 4 * unit + 2))
    level = median3(grey)
    counts = np.convolve(np.bincount(level.ravel(), minlength=256), np.ones(3), "same") / grey.size
    counts[24:] /= 4  # video's black is 16, and a lighter level must be far commoner to be the background
    background = int(counts.argmax()) if counts.max() > 0.08 else 0
    speckle = (abs(level.astype(np.int16) - background) > 3) & (level > min(background, 24)) & ~flat & ~text
    if allowed is not None:
        speckle &= allowed[::step, ::step]
    labels, count = ndimage.label(largest(smallest(speckle, 2 * unit + 1), 2 * unit + 1))
    if not count:
        return np.zeros(frames.shape[1:], bool)

    # A smaller patch counts if it lies straight above or below the largest, as the far wall of a dark organ does.
    sizes, boxes = np.bincount(labels.ravel())[1:], ndimage.find_objects(labels)
    main = boxes[sizes.argmax()][1]
    below = [main.start <= (box[1].start + box[1].stop) / 2 < main.stop for box in boxes]
    thick = [min(part.stop - part.start for part in box) > 5 * unit for box in boxes]
    smooth = np.bincount(labels[contrast < 8], minlength=count + 1)[1:] > sizes / 2
    banner = smooth & [columns.stop - columns.start > 0.9 * grey.shape[1] for _, columns in boxes]
    kept = np.array(thick) & ~banner & (below | (sizes > _LEAST_SHARE * sizes.max()))
    biggest = labels == 1 + sizes.argmax()
    area = _hull(biggest | np.r_[False, kept][labels], step, frames.shape[1:])
    # A line of text goes whole if much of it lies outside the largest patch, or on the bare background.
    lines, count = ndimage.label(largest(text, (1, 3 * unit)))
    beyond = ~_hull(biggest, 1, grey.shape) | (abs(grey.astype(np.int16) - background) <= 1)
    outside = np.bincount(lines[beyond], minlength=count + 1) > 0.3 * np.bincount(lines.ravel())
    lettering = largest(outside[lines] & text, 2 * unit + 1) & (text | beyond)
    area &= ~lettering.repeat(step, 0).repeat(step, 1)[: area.shape[0], : area.shape[1]]
    return area if allowed is None else area & allowed


def _hull(region: np.ndarray, step: int, shape: tuple[int, ...]) -> np.ndarray:
    """A region's convex hull and a thin margin, at `step` times its resolution."""
    points = np.argwhere(region & ~smallest(np.pad(region, 1), (1, 3))[1:-1, 1:-1])[:, ::-1]
    corners = (points[ConvexHull(points).vertices] + 0.5) * step - 0.5
    canvas = Image.new("1", (shape[1], shape[0]))
    ImageDraw.Draw(canvas).polygon(corners.ravel().tolist(), 1)
    return largest(np.asarray(canvas), 2 * step + 1)
