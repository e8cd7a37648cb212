"""What callers and operators do to runs: start, wait, cancel, retry and signal."""
