"""The camera's and the scanner's images, over OpenIGTLink."""

from __future__ import annotations

import socket
import time
from contextlib import suppress
from threading import Event, Thread
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from PIL import Image, ImageOps

from sigvox.core.errors import SigvoxError, require
from sigvox.robot.task import IMAGE_WIDTH_M

_DARK = 15
_PORT, _MOST_BYTES, _WAIT_S, _WIDEST_M = 18944, 2**26, 5.0, 0.4


class ImageLink:
    """Keeps the newest sound frame of two devices on one server. arrivals: when each came, by the monotonic clock.

    pyigtl decodes the messages. Its own client is not used, as it checks neither their CRC nor their size.
    """

    def __init__(self, address: str, camera: str, ultrasound: str) -> None:
        self._messages = require("pyigtl.messages", extra="hardware", purpose="OpenIGTLink")
        self._roles, self._ready = {camera: "camera", ultrasound: "ultrasound"}, Event()
        self._latest: dict[str, Any] = {}
        self._heard: set[str] = set()
        self.arrivals = dict.fromkeys(self._roles.values(), -np.inf)
        try:
            place = urlsplit(f"//{address}")
            if not place.hostname:
                raise ValueError("it names no host")
            self._socket = socket.create_connection((place.hostname, place.port or _PORT), _WAIT_S)
        except (OSError, ValueError) as error:
            raise SigvoxError(f"no OpenIGTLink server answers at '{address}' ({error})") from error
        Thread(target=self._listen, daemon=True).start()
        try:
            if not self._ready.wait(_WAIT_S):
                heard = ", ".join(sorted(self._heard)) or "none"
                raise SigvoxError(
                    f"{address}: sent no sound images from both '{camera}' and '{ultrasound}' (heard: {heard})"
                )
            self.camera(64), self.ultrasound(32)
        except BaseException:
            self.close()
            raise

    def _listen(self) -> None:
        """On any fault it ends, and the guard finds the images stale."""
        base = self._messages.MessageBase
        with suppress(Exception), self._socket.makefile("rb") as stream:
            while (fields := base.parse_header(header := stream.read(base.IGTL_HEADER_SIZE)))[
                "body_size"
            ] <= _MOST_BYTES:
                body, name = stream.read(fields["body_size"]), fields["device_name"]
                if fields["message_type"] != "IMAGE" or int.from_bytes(header[-8:]) != self._messages.CRC64(body):
                    continue
                self._heard.add(name)
                if role := self._roles.get(name):
                    (message := self._messages.ImageMessage()).unpack(fields, body)
                    if role not in self._latest or not _repeats(message, self._latest[role], role):
                        self._latest[role], self.arrivals[role] = message, time.monotonic()
                    if len(self._latest) == 2:
                        self._ready.set()

    def _picture(self, role: str) -> Image.Image:
        values = self._latest[role].image
        if values.dtype.char != "B" or len(values) != 1 or min(values.shape[1:3]) < 16:
            raise SigvoxError(
                f"the {role} sends {values.dtype} of shape {values.shape}: it must send bytes, as (1, rows, columns)"
            )
        return Image.fromarray(values[0])

    def camera(self, side: int) -> np.ndarray:
        """The middle square, as RGB."""
        return np.array(ImageOps.fit(self._picture("camera").convert("RGB"), (side, side), Image.Resampling.BOX))

    def ultrasound(self, side: int) -> np.ndarray:
        """The 128 mm square under the probe, by the message's own pixel size. Beyond the image, its edges go on."""
        picture = self._picture("ultrasound").convert("L")
        extent_m = np.linalg.norm(self._latest["ultrasound"].ijk_to_world_matrix[:3, :2], axis=0) * 1e-3 * picture.size
        if not (extent_m.min() > 0.01 and extent_m.max() < _WIDEST_M):
            raise SigvoxError(
                "the ultrasound image is said to be {:.0f} x {:.0f} mm: send its true spacing".format(*extent_m * 1e3)
            )
        width, height = np.maximum(np.rint(extent_m / IMAGE_WIDTH_M * side), 1).astype(int)
        scaled = np.asarray(picture.resize((width, height), Image.Resampling.BOX))
        return np.ascontiguousarray(
            scaled[np.minimum(np.arange(side), height - 1)][
                :, (np.arange(side) + (width - side) // 2).clip(0, width - 1)
            ]
        )

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()


def _repeats(message: Any, last: Any, role: str) -> bool:
    """A server may go on sending a frozen scanner's last frame, even with new times. Live speckle is never the same."""
    frozen = role == "ultrasound" and np.array_equal(message.image, last.image) and message.image.mean() > _DARK
    return bool(frozen or (message.timestamp and message.timestamp == last.timestamp))
