"""The projects' state folders over time: holding one, listing them, and freeing what they no longer need.

Whoever uses a folder holds a shared `flock` on it (`lease`). A cleaner takes that lock exclusively, and only
for as long as it takes to look for work trees and to rename things away (`freeing`). The lock is on the
folder itself, so that it can be taken on a full disk.
"""
