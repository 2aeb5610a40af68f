"""What may still change between releases."""
