"""Finds the sound speed by gradient descent through the beamformer: python examples/fit_sound_speed.py."""

from dataclasses import replace

import torch

from sigvox import Grid, us

TRUE_M_S, GUESS_M_S = 1480.0, 1540.0

phantom = us.Phantom.points([(-0.002, 0.018), (0.0, 0.02), (0.002, 0.022)])
probe, waves = us.Probe.linear(64, 0.3e-3), us.Transmits.steered([-0.1, 0, 0.1])
data = us.demodulate(us.simulate(phantom, probe, waves, center_hz=5e6, sound_speed_m_s=TRUE_M_S, snr_db=20))
grid = Grid.cartesian(x_m=(-0.004, 0.004), z_m=(0.016, 0.024), shape=(161, 61))

speed = torch.tensor(GUESS_M_S, requires_grad=True)
optimiser = torch.optim.Adam([speed], lr=8.0, betas=(0.5, 0.9))
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 30)
for step in range(30):
    power = us.beamform(replace(data, sound_speed_m_s=speed), grid, f_number=0).values.abs() ** 2
    blur = -torch.log((power**2).sum() / power.sum() ** 2)  # least when the energy is in the fewest pixels
    optimiser.zero_grad()
    blur.backward()
    optimiser.step()
    schedule.step()
    if step % 5 == 0:
        print(f"step {step:2}: {speed.item():.1f} m/s")
print(f"The true speed is {TRUE_M_S:.0f} m/s, and the fit is {speed.item():.1f}")
