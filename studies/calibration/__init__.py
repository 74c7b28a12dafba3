"""Error rates by simulation, on made-up and on public data. Run with `make calibration`."""
