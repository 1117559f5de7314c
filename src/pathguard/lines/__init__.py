"""Lines of text and the differences between them, for the tools and the journal alike."""
