"""What every layer needs, and that knows nothing of policies: paths, display, state and the kernel."""
