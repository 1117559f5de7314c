"""Three walls around a command: files, process and network."""
