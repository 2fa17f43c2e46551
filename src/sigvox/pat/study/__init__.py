"""The published study, repeated from a protocol that is fixed before the run."""
