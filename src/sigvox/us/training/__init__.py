"""Training ABLE to imitate another method. PyTorch is imported only when a run starts."""

from sigvox.us.training.run import train

__all__ = ["train"]
