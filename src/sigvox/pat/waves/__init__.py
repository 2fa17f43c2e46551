"""The wave models: from initial pressure to traces, and back."""
