"""From figures to verdicts, by the same rules for every design."""
