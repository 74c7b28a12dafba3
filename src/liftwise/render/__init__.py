"""Text, HTML and charts, all from the same Result."""
