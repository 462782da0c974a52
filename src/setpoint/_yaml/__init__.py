"""Files and text to documents, and back, as kubectl reads and writes them."""
