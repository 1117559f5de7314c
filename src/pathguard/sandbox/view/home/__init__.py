"""The private home folder, which shows the user's tools at their usual paths.

`table` says what each tool keeps there, and `survey` turns it into a `Home` for this machine: toolchains are
shown read-only, caches copy-on-write, and settings as copies without their credentials. That takes longer
than starting a sandbox does, so `memo` keeps the result until something that it was drawn from changes.
"""
