"""The network wall. The sandbox has no route out; it has only these listeners, served from outside."""
