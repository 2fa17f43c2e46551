"""ur_rtde in a process of its own: python rtde_relay.py ADDRESS HERTZ. Calls and answers are lines of JSON.

Once an arm goes silent, ur_rtde may block for minutes, crash, or reconnect and start its program again unasked. A
process can be ended, whatever it is doing.
"""

import json
import os
import signal
import sys
from typing import Any


def main(address: str, hertz: str) -> None:
    import rtde_control
    import rtde_receive

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, it must live to pass on the stop
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # ur_rtde prints
    links: dict[str, Any] = {}

    def answer(name: str, *values: Any) -> Any:
        if name == "listen":
            links["receive"] = rtde_receive.RTDEReceiveInterface(address, float(hertz))
        elif name == "command":
            links["control"] = rtde_control.RTDEControlInterface(address, float(hertz))
        elif name == "read":
            arm = links["receive"]
            halted = arm.isProtectiveStopped() or arm.isEmergencyStopped()
            return arm.getTimestamp(), arm.getActualTCPPose(), arm.getActualTCPSpeed(), arm.getActualTCPForce(), halted
        else:
            return getattr(links["control"], name)(*values)
        return True

    try:
        for line in sys.stdin:
            try:
                print(json.dumps(answer(*json.loads(line))), file=answers)
            except RuntimeError as error:
                print(json.dumps({"error": str(error)}), file=answers)
    finally:
        if "control" in links:  # the caller has finished, or has been killed
            links["control"].stopScript()
        os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
