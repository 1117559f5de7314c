"""The network wall. The sandbox has no route out; these doors, served from outside it, are all there is."""
