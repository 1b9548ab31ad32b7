"""Hydra's configuration groups, installed as `bayescore.conf`."""
