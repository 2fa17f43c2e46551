"""The simulated arm, phantom, camera and scanner."""
