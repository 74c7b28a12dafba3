"""Switchbacks: the schedule, what is adjusted for, carry-over, checks, placebos and plans."""
