"""Taking entries back. `undo` and `rewind` differ only in which entries they choose.

`planning` works out every operation without touching the project, and finds what is in the way.
`carrying` then records each operation as a step of a new entry before it performs it. So a rewind that fails
or is killed is taken back like any unfinished change, and a finished one can be rewound in turn.
"""
