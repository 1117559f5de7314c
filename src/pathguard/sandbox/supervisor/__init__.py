"""The process that puts one command behind the walls, and ends all that the command started.

A supervisor is single-threaded, which joining a user namespace requires, and outlives a killed pathguard
for long enough to clean up. It imports nothing once it runs: its file system becomes the sandbox's.
"""
