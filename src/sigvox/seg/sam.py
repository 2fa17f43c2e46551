"""Models of the Segment Anything family, behind one way of asking them for masks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sigvox.core import runtime
from sigvox.core.devices import find_device
from sigvox.core.errors import SigvoxError, blame, require
from sigvox.core.parallel import thread_count

DEFAULT, SIDE = "facebook/sam2.1-hiera-tiny", 256
_SAM2_SIDE = 512
"""SAM 2 was trained at 1024 pixels. Ultrasound holds far less detail, and this is a quarter of the work."""


@dataclass(frozen=True)
class Prompt:
    """Places are shares of the picture's width and height.

    points: (x, y, 1) inside the object, or (x, y, 0) outside it. box: (left, top, right, bottom).
    """

    points: Sequence[tuple[float, float, int]] = ()
    box: tuple[float, float, float, float] | None = None


Ask = Callable[[Prompt], np.ndarray]
"""From a prompt to the logits of one mask or several, as (masks, SIDE, SIDE), with the model's own choice first."""


def resized(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(
        Image.fromarray(values.astype(np.float32)).resize((shape[1], shape[0]), Image.Resampling.BILINEAR)
    )


class Sam(ABC):
    name: str

    @abstractmethod
    def look(self, picture: np.ndarray) -> Ask:
        """Take in a grey picture, which is the slow part."""

    @staticmethod
    def load(source: str | Path = DEFAULT, *, device: str = "cpu", threads: int | None = None) -> Sam:
        """A SAM or SAM 2 by its name on the model hub or from a folder, or a SAMUS from an `.onnx` file."""
        if str(source).lower().endswith(".onnx"):
            return _Exported(Path(source), threads)
        return _Transformer(str(source), device, threads)


class _Transformer(Sam):
    def __init__(self, source: str, device: str, threads: int | None) -> None:
        transformers = require("transformers", extra="seg", purpose="drafting")
        self._device, self._threads = find_device(device, "drafting"), threads
        self.name = Path(source).resolve().name if Path(source).is_dir() else source
        transformers.logging.set_verbosity_error()  # it lists the video weights that a picture has no use for
        transformers.logging.disable_progress_bar()
        with blame(source, "is no model on the hub or in a folder, or the hub cannot be reached"):
            settings = transformers.PreTrainedConfig.get_config_dict(source)[0]
            family = {"sam": "Sam", "sam2": "Sam2", "sam2_video": "Sam2", "sam_hq": "SamHQ"}.get(
                settings.get("model_type")
            )
            if family is None:
                raise SigvoxError(f"is a model of the type '{settings.get('model_type')}': name a SAM or a SAM 2")
            kind = getattr(transformers, f"{family}Model")
            config = kind.config_class.from_dict(settings)
            if family == "Sam2":
                config.prompt_encoder_config.image_size = _SAM2_SIDE
                config.vision_config.backbone_feature_sizes = [[_SAM2_SIDE // step] * 2 for step in (4, 8, 16)]
            self._model = kind.from_pretrained(source, config=config, use_safetensors=True).float().to(self._device)
            levels = transformers.ImageProcessingMixin.get_image_processor_dict(source)[0]
        normal = levels.get("do_normalize", True)
        self._mean, self._spread = (
            np.reshape(levels[key] if normal else [plain] * 3, (1, 3, 1, 1))
            for key, plain in (("image_mean", 0), ("image_std", 1))
        )
        self._side = config.prompt_encoder_config.image_size

    def look(self, picture: np.ndarray) -> Ask:
        import torch

        from sigvox.learn.loop import using_threads

        def tensor(values: Any, dtype: Any = torch.float32) -> Any:
            return torch.tensor(np.asarray(values), dtype=dtype, device=self._device)

        with torch.inference_mode(), using_threads(self._threads):
            levels = (resized(picture, (self._side, self._side)) / 255 - self._mean) / self._spread
            embeddings = self._model.get_image_embeddings(tensor(levels))

        def ask(prompt: Prompt) -> np.ndarray:
            given = {} if prompt.box is None else {"input_boxes": tensor([[prompt.box]]) * self._side}
            if prompt.points:
                points = tensor([[prompt.points]])
                given |= {"input_points": points[..., :2] * self._side, "input_labels": points[..., 2].long()}
            with torch.inference_mode(), using_threads(self._threads):
                answer = self._model(image_embeddings=embeddings, **given)
                masks = answer.pred_masks[0, :1, answer.iou_scores[0, 0].argsort(descending=True)]
                return torch.nn.functional.interpolate(masks, (SIDE, SIDE), mode="bilinear")[0].numpy(force=True)

        return ask


class _Exported(Sam):
    """Inputs: a (1, 1 or 3, side, side) picture from 0 to 1; (1, n, 2) points in its pixels; (1, n) labels.

    The last output with four axes holds the logits. A box counts as a point at its centre.
    """

    def __init__(self, path: Path, threads: int | None) -> None:
        with blame(path, "is not an ONNX model"):
            self.name, self._session = path.name, runtime.session(path.read_bytes(), thread_count(threads))
            self._inputs = {len(slot.shape): slot for slot in self._session.get_inputs()}
            self._outputs = [slot.name for slot in self._session.get_outputs() if len(slot.shape) == 4][-1:]
            if sorted(self._inputs) != [2, 3, 4] or len(self._session.get_inputs()) != 3 or not self._outputs:
                raise SigvoxError("must take a picture, points and their labels, and give a mask's logits")

    def look(self, picture: np.ndarray) -> Ask:
        channels, side = (
            size if isinstance(size, int) else usual
            for size, usual in zip(self._inputs[4].shape[1:3], (1, SIDE), strict=True)
        )
        levels = np.tile(resized(picture, (side, side)) / 255, (1, channels, 1, 1))

        def ask(prompt: Prompt) -> np.ndarray:
            centre = [] if prompt.box is None else [(*np.reshape(prompt.box, (2, 2)).mean(0), 1)]
            points = np.array([list(prompt.points) or centre])
            given = {4: levels, 3: points[..., :2] * side, 2: points[..., 2]}
            kinds = {"tensor(int64)": np.int64, "tensor(int32)": np.int32, "tensor(double)": np.float64}
            feed = {
                slot.name: given[axes].astype(kinds.get(slot.type, np.float32)) for axes, slot in self._inputs.items()
            }
            with blame(self.name, "cannot take this prompt"):
                return np.stack(
                    [resized(logits, (SIDE, SIDE)) for logits in self._session.run(self._outputs, feed)[0][0]]
                )

        return ask
