import time


def until(condition, timeout=30, what=None):
    """Poll until the condition gives something true, and return that."""
    began = time.monotonic()
    while not (found := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, f"waited {timeout} s for {what or condition}"
        time.sleep(min(0.01 + waited / 50, 0.05))  # asking takes the processor from what is awaited
    return found
