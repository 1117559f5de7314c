"""The process that makes a command's changes for it.

The roots are read-only to the command. A seccomp filter stops each system call that could change a file,
and hands it to the broker, which takes the guard's three steps:

1. `calls` copies the arguments out of the caller, once, and `names` resolves them as the caller would.
2. `judge` decides on the canonical name, from the table in `policy.commands`.
3. `changes` and `moves` act on exactly that name, beneath the root's descriptor, following no link.

`loop` receives the calls, and `dispatch` tries the `shortcuts` before these steps.

An open returns a real descriptor, so reads, writes, locks and mappings are the kernel's own. A call aimed
outside the roots is *continued*: the kernel runs it, and reads its arguments anew. The caller may have
changed them by then, so safety never rests on a continued call. One that turns out to reach a root meets a
read-only mount, or Landlock.

The broker has the command's user and no capabilities, and so no right that the command lacks but the
writable view. It is single-threaded, so each decision sees the result of the one before. It stays in the
host's namespaces, as the parent of the supervisor: Yama lets only an ancestor read a process's memory.
"""
