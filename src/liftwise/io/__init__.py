"""Files and frames as people save them, and safe writing."""
