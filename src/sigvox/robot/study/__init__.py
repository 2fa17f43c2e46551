"""The published experiments, run again in the simulator."""
