"""Running a whole agent in the sandbox.

A profile sorts an agent's files in three. Its settings are copied in, with stand-ins for their credentials,
and its skills and plugins are shown read-only. This project's history is copied in. Its login becomes
stand-ins, and is refreshed outside. Inside, the agent's folder is one that belongs to the project, and
nothing in it is copied back. Of the user's files only the login is written, with a server's new tokens.
"""
