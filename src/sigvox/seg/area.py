"""Finding the scan in a screenshot, so that the names and dates around it can be blanked."""

import numpy as np
from PIL import Image, ImageDraw

_WORKING_SIDE, _LEAST_SHARE = 640, 0.12


def scan_area(frames: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
    """A (z, x) mask: the convex hull of the large patches of speckle in some uint8 frames, within `allowed`.

    Speckle is what is neither flat, as backgrounds and banners are, nor a crowd of hard edges, as text is. Lettering
    that lies on the tissue itself stays inside.
    """
    from scipy import ndimage
    from scipy.spatial import ConvexHull

    step = -(-max(frames.shape[1:]) // _WORKING_SIDE)
    grey = frames[:, ::step, ::step].max(0)
    unit = max(round(max(grey.shape) / 110), 3)
    contrast = ndimage.maximum_filter(grey, 3) - ndimage.minimum_filter(grey, 3)
    # A letter's stroke is thin, and stands on a background as dark as the darkest near it. Tissue does not.
    ground = ndimage.grey_opening(grey, unit + 1)
    stroke = (grey - ground > 50) & (ground - ndimage.minimum_filter(ground, 2 * unit + 1) < 12)
    # Small letters run together. They still make more hard edges on that background than a scan's one border does.
    edge = (contrast > 60) & (ndimage.minimum_filter(grey, 3) <= ndimage.minimum_filter(grey, 3 * unit) + 6)
    strokes, edges = (ndimage.uniform_filter(m.astype(np.float32), n * unit + 1) for m, n in ((stroke, 2), (edge, 4)))
    text = ndimage.maximum_filter((strokes > 0.15) | (edges > 0.33), unit)
    flat = ndimage.maximum_filter(ndimage.maximum_filter1d(contrast, 4 * unit, axis=1) == 0, (3, 4 * unit + 2))
    dark = np.bincount(grey.ravel(), minlength=24)[:24]  # video's black is 16
    background = dark.argmax() if dark.max() > 0.08 * grey.size else 0
    speckle = (ndimage.median_filter(grey, 3) > background + 3) & ~flat & ~text
    if allowed is not None:
        speckle &= allowed[::step, ::step]
    labels, count = ndimage.label(ndimage.maximum_filter(ndimage.minimum_filter(speckle, 2 * unit + 1), 2 * unit + 1))
    if not count:
        return np.zeros(frames.shape[1:], bool)

    # A smaller patch counts if it lies straight above or below the largest, as the far wall of a dark organ does.
    sizes, boxes = np.bincount(labels.ravel())[1:], ndimage.find_objects(labels)
    main = boxes[sizes.argmax()][1]
    below = [main.start <= (box[1].start + box[1].stop) / 2 < main.stop for box in boxes]
    thick = [min(part.stop - part.start for part in box) > 5 * unit for box in boxes]
    kept = (sizes == sizes.max()) | (np.array(thick) & (below | (sizes > _LEAST_SHARE * sizes.max())))
    region = np.r_[False, kept][labels]
    points = np.argwhere(region & ~ndimage.binary_erosion(region))[:, ::-1]
    corners = (points[ConvexHull(points).vertices] + 0.5) * step - 0.5
    canvas = Image.new("1", frames.shape[:0:-1])
    ImageDraw.Draw(canvas).polygon(corners.ravel().tolist(), 1)
    area = ndimage.maximum_filter(np.asarray(canvas), 2 * step + 1)
    # A line of text that reaches in from outside goes whole.
    lines, _ = ndimage.label(ndimage.maximum_filter1d(text, 3 * unit, axis=1))
    outside = np.bincount(lines.ravel(), ~area[::step, ::step].ravel()) > 0.3 * np.bincount(lines.ravel())
    area &= ~(outside[lines] & text).repeat(step, 0).repeat(step, 1)[: area.shape[0], : area.shape[1]]
    return area if allowed is None else area & allowed
