"""The shipped segmenters beside the stock U-Net, in plain ONNX Runtime on one thread: seg_speed.py DATA_FOLDER.

Ours are timed from a 256 x 256 picture's bytes to its mask, and the stock network alone, from floats to logits.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import segmentation_models_pytorch as smp
import torch
from jobs import best_time, machine, row

from sigvox import seg
from sigvox.learn.export import to_onnx


def plain(graph):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options)


def milliseconds(session, values):
    feed = {session.get_inputs()[0].name: values}
    return 1e3 * min(best_time(lambda: session.run(None, feed)) for _ in range(3))


def main(data):
    busi = Path(data, "seg/busi")
    sources = {
        "breast": (busi / "Dataset_BUSI_with_GT", busi / "split.csv"),
        "bladder": (Path(data, "seg/bladder/images"),),
    }
    stock = to_onnx(
        smp.Unet("tu-mobilenetv2_100", encoder_weights=None, in_channels=1), {"x": torch.zeros(1, 1, 256, 256)}, {}
    )
    theirs = milliseconds(plain(stock), np.zeros((1, 1, 256, 256), np.float32))
    print(f"{machine()}\n\n| Model | Size (MB) | Time (ms) | Ratio | Dice against the preset |\n|---|---|---|---|---|")
    row("Stock MobileNetV2 U-Net, fp32", f"{len(stock) / 1e6:.1f}", f"{theirs:.1f}", "", "")
    for name, source in sources.items():
        pictures, model = seg.calibration_pictures(*source), seg.Segmenter.load(name)
        for label, ranges in ((name, None), (f"{name}, `--int8`", pictures[:32])):
            with tempfile.TemporaryDirectory() as folder:
                seg.export(model, path := Path(folder, "model.onnx"), int8=ranges)
                session, size = plain(path), path.stat().st_size
            ours = milliseconds(session, pictures[0])
            same = np.mean([seg.dice(session.run(["mask"], {"image": one})[0], model(one)) for one in pictures[32:]])
            row(label, f"{size / 1e6:.2f}", f"{ours:.1f}", f"{theirs / ours:.1f}x", f"{same:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
