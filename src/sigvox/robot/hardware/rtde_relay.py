"""ur_rtde in a process of its own: python rtde_relay.py ADDRESS HERTZ. Calls and answers are lines of JSON.

Once an arm goes silent, ur_rtde may block for minutes, crash, or reconnect and start its program again unasked. A
process can be ended, whatever it is doing.
"""

import json
import os
import signal
import sys
import time
from contextlib import suppress
from threading import Event, Lock, Thread
from typing import Any


def main(address: str, hertz: str) -> None:
    import rtde_control
    import rtde_receive

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, it must live to pass on the stop
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # ur_rtde prints
    links: dict[str, Any] = {}
    waiting, turn = Event(), Lock()

    def feed_watchdog() -> None:
        while waiting.wait():
            with turn, suppress(RuntimeError):
                if waiting.is_set():
                    links["control"].kickWatchdog()
            time.sleep(0.01)

    def answer(name: str, *values: Any) -> Any:
        if name == "listen":
            links["receive"] = rtde_receive.RTDEReceiveInterface(address, float(hertz))
        elif name == "command":
            links["control"] = rtde_control.RTDEControlInterface(address, float(hertz))
        elif name == "read":
            if not (arm := links["receive"]).isConnected():
                raise RuntimeError("the connection is lost, so no stop can reach it")
            halted = arm.getSafetyMode() not in (1, 2)  # normal and reduced; the rest are stops and faults
            return arm.getTimestamp(), arm.getActualTCPPose(), arm.getActualTCPSpeed(), arm.getActualTCPForce(), halted
        elif name == "wait":
            waiting.set()
        else:
            with turn:
                waiting.clear()
                return getattr(links["control"], name)(*values)
        return True

    Thread(target=feed_watchdog, daemon=True).start()
    try:
        for line in sys.stdin:
            try:
                print(json.dumps(answer(*json.loads(line))), file=answers)
            except RuntimeError as error:
                print(json.dumps({"error": str(error)}), file=answers)
    finally:
        if "control" in links:  # the caller has finished, or has been killed
            answer("stopScript")
        os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
