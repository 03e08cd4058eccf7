"""Social-media exports, read as they were downloaded."""
