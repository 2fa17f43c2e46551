"""Teaching a network to outline: examples, their splits and variations, the networks and the run."""
