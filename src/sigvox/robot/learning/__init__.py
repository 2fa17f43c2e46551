"""The state representation model, and the policy's training."""
