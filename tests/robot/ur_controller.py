"""A simulated Universal Robots e-Series controller on 127.0.0.1, for the real ur_rtde 1.6.5 client.

Run it as its own process. The tool follows servoL targets over a springy, level surface. Events go to stdout and
faults come from stdin ("surface", "force", "silent", "protective_stop", "status"), one JSON object a line.
It exits when stdin closes.
"""

import json
import math
import os
import re
import select
import socket
import struct
import sys
import time

RTDE_PORT, DASHBOARD_PORT, SCRIPT_PORT = 30004, 29999, 30003
VERSION = (5, 11, 0, 0)
DASHBOARD = {b"PolyscopeVersion": b"URSoftware 5.11.0.0", b"get serial number": b"20195599999", b"stop": b"Stopped"}
CYCLE_S, LAG_S, STIFFNESS_N_PER_M = 0.002, 0.03, 1000.0
IDLE, ZERO_SENSOR, SERVO_STOP, SERVO_L, SET_WATCHDOG, STOP_SCRIPT = 0, 8, 16, 24, 35, 255
READY, DONE = 1, 2
STOPPED, PLAYING, PAUSED = 1, 2, 4

# The first pattern that matches a variable's whole name gives its type.
TYPES = (
    (r"(in|out)put_int_register_\d+|robot_mode|safety_mode", "INT32", "i"),
    (r"runtime_state|\w+_status_bits|output_bit_registers\w+", "UINT32", "I"),
    (r"actual_digital_\w+_bits", "UINT64", "Q"),
    (r"joint_mode", "VECTOR6INT32", "6i"),
    (r"actual_tool_accelerometer|payload_cog", "VECTOR3D", "3d"),
    (r"(actual|target)_(qd*|current\w*|moment|TCP_\w+)|\w*joint_\w+|\w+_(inertia|wrench|torque)", "VECTOR6D", "6d"),
    (r".*", "DOUBLE", "d"),
)


class Robot:
    def __init__(self):
        self.started, self.time = time.monotonic(), 0.0
        self.pose, self.speed, self.target = [0.0, -0.55, 0.18, math.pi, 0.0, 0.0], [0.0] * 6, None
        self.offset = [0.5, -0.3, 2.0]
        self.faults = {"surface": 0.16, "force": [0.0] * 3, "silent": False, "protective_stop": False}
        self.runtime, self.handshake = STOPPED, 0
        self.watchdog_s, self.last_input = math.inf, 0.0

    def force(self):
        contact = [0.0, 0.0, STIFFNESS_N_PER_M * max(self.faults["surface"] - self.pose[2], 0.0)]
        return [sum(parts) for parts in zip(contact, self.offset, self.faults["force"], strict=True)] + [0.0] * 3

    def report(self, event, **more):
        line = {"event": event, "time": self.time, "pose": self.pose, "force": self.force(), **more}
        print(json.dumps(line), flush=True)

    def advance(self):
        now = time.monotonic() - self.started
        if self.target is not None:
            left = math.exp((self.time - now) / LAG_S)
            self.pose = [goal + (at - goal) * left for at, goal in zip(self.pose, self.target, strict=True)]
            self.speed = [(goal - at) / LAG_S for at, goal in zip(self.pose, self.target, strict=True)]
        self.time = now

    def hold(self):
        self.target, self.speed = None, [0.0] * 6

    def set_runtime(self, state):
        self.hold()
        self.runtime, self.watchdog_s = state, math.inf

    def halt(self, event="script stopped"):
        if self.runtime != STOPPED:
            self.set_runtime(STOPPED)
            self.report(event)

    def start_script(self):
        if not self.faults["protective_stop"]:
            self.set_runtime(PLAYING)
            self.handshake = READY

    def command(self, number, values):
        self.last_input = self.time
        if self.runtime != PLAYING:
            return
        if number in (IDLE, SERVO_L):
            self.handshake = READY
            if number == SERVO_L:
                if self.target is None:
                    self.report("servo")
                self.target = values[:6]
            return
        if number == ZERO_SENSOR:
            self.offset = [offset - felt for offset, felt in zip(self.offset, self.force()[:3], strict=True)]
            self.report("zeroed")
        elif number == SET_WATCHDOG:
            self.watchdog_s = 1 / values[0] if values[0] > 0 else math.inf
            self.report("watchdog", hz=values[0])
        elif number == SERVO_STOP:
            self.hold()
            self.report("stop")
        elif number == STOP_SCRIPT:
            self.halt()
        else:
            raise NotImplementedError(f"command {number} of the control script is not simulated")
        self.handshake = DONE

    def inject(self, fault):
        self.faults.update(fault)
        # A real protective stop pauses the program rather than ending it.
        if self.faults["protective_stop"] and self.runtime == PLAYING:
            self.set_runtime(PAUSED)
        self.report("fault", fault=fault)
        if fault.get("status"):
            self.report("status")

    def outputs(self):
        stopped = self.faults["protective_stop"]
        return {
            "timestamp": [self.time],
            "actual_TCP_pose": self.pose,
            "actual_TCP_speed": self.speed,
            "actual_TCP_force": self.force(),
            "robot_mode": [7],
            "runtime_state": [self.runtime],
            "robot_status_bits": [0b11 if self.runtime == PLAYING else 0b01],
            "safety_mode": [3 if stopped else 1],
            "safety_status_bits": [0b100 if stopped else 0b001],
            "output_int_register_0": [self.handshake],
        }


class Client:
    def __init__(self, robot, sock):
        self.robot, self.sock, self.port, self.buffer = robot, sock, sock.getsockname()[1], b""
        self.inputs, self.outputs, self.period, self.due = [], [], CYCLE_S, math.inf
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.port == DASHBOARD_PORT:
            sock.sendall(b"Connected: Universal Robots Dashboard Server\n")
        elif self.port == RTDE_PORT:
            robot.report("connected")

    def read(self):
        if not (data := self.sock.recv(1 << 16)):
            raise ConnectionResetError
        self.buffer += data
        if self.port == RTDE_PORT:
            while len(self.buffer) >= 3 and len(self.buffer) >= (size := max(int.from_bytes(self.buffer[:2]), 3)):
                package, self.buffer = self.buffer[:size], self.buffer[size:]
                self.answer(package[2:3], package[3:])
            return
        *lines, self.buffer = self.buffer.split(b"\n")
        for line in lines:
            if self.port == DASHBOARD_PORT:
                if line == b"stop":
                    self.robot.halt()
                self.sock.sendall(DASHBOARD.get(line, b"not simulated") + b"\n")
            elif line == b"end":  # Only the program's last line is an "end" with no indent.
                self.robot.start_script()

    def send(self, kind, body):
        self.sock.sendall(struct.pack(">Hc", len(body) + 3, kind) + body)

    def answer(self, kind, body):
        if kind == b"U":
            number, *values = struct.unpack_from(self.inputs[body[0] - 1], body, 1)
            self.robot.command(number, values)
        elif kind == b"v":
            self.send(kind, struct.pack(">4I", *VERSION))
        elif kind in (b"I", b"O"):
            names = body[8 if kind == b"O" else 0 :].decode().strip(",").split(",")
            _, types, codes = zip(*(next(t for t in TYPES if re.fullmatch(t[0], n)) for n in names), strict=True)
            if kind == b"O":
                self.period = 1 / struct.unpack_from(">d", body)[0]
                self.outputs = [(name, struct.Struct(">" + code)) for name, code in zip(names, codes, strict=True)]
            else:
                self.inputs.append(">" + "".join(codes))
            self.send(kind, bytes([len(self.inputs) if kind == b"I" else 1]) + ",".join(types).encode())
        else:
            self.due = self.robot.time if kind == b"S" else math.inf
            self.send(kind, b"\x01")

    def stream(self):
        if self.robot.time >= self.due and not self.robot.faults["silent"]:
            self.due = max(self.due + self.period, self.robot.time)
            known = self.robot.outputs()
            fields = (form.pack(*known[name]) if name in known else bytes(form.size) for name, form in self.outputs)
            self.send(b"U", b"\x01" + b"".join(fields))


def main():
    robot, clients, pending = Robot(), {}, b""
    listeners = [socket.create_server(("127.0.0.1", port)) for port in (RTDE_PORT, DASHBOARD_PORT, SCRIPT_PORT)]
    print(json.dumps({"event": "ready"}), flush=True)
    while True:
        readable = select.select([sys.stdin, *listeners, *clients], [], [], CYCLE_S)[0]
        robot.advance()
        if sys.stdin in readable:
            if not (data := os.read(sys.stdin.fileno(), 1 << 16)):
                return
            *lines, pending = (pending + data).split(b"\n")
            for line in filter(bytes.strip, lines):
                robot.inject(json.loads(line))
        for sock in (listener.accept()[0] for listener in listeners if listener in readable):
            clients[sock] = Client(robot, sock)
        for sock, client in list(clients.items()):
            try:
                if sock in readable:
                    client.read()
                client.stream()
            except ConnectionError:
                clients.pop(sock).sock.close()
        # A busy machine can stall this process; input that is waiting unread must not count as late.
        if robot.time - robot.last_input > robot.watchdog_s and not select.select(list(clients), [], [], 0)[0]:
            robot.halt("watchdog tripped")


if __name__ == "__main__":
    main()
