"""What a broker does besides, for a command that has no namespaces and so shares the host's.

Namespaces keep a command from the host's sockets, terminals, shared memory and processes by giving it its
own. Here it names the host's, so the broker keeps track of which are the project's, and refuses the rest.

The rule for continuing a call is as everywhere: the caller may have changed its memory and its descriptors by
the time the kernel looks. So a call is continued only if its registers alone decide it, or if Landlock would
refuse whatever else it could become. Any other call the broker makes itself:

- `opens`: Landlock cannot withhold one file of a folder that programs run from. So where a denied file
  exists, no open for reading is continued.
- `sockets`, `inet` and `unix`: Landlock knows no addresses. So every socket is made, bound and connected
  here.

The broker cannot be under Landlock itself, or the kernel would not let it read its callers' memory. It holds
its opens to the command's own lists instead, by name and following no link, as the guard does.
"""
