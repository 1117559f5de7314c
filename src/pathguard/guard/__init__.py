"""Resolve, decide, act: the only code that touches an agent's path.

1. `resolve` turns an untrusted path into a canonical name. That yields a name and no authority.
2. `decide` judges the name from the policy, with no I/O.
3. An operation acts on exactly that name through `beneath`, where the kernel follows no link.

If a link has appeared by step 3, `gate` starts again. So a race can only make an operation fail, or
land on another permitted name.
"""
