"""Sets the wall clock of the process that imports this off by TEST_CLOCK_ERROR seconds."""

import os
import time

_error, _true_time = float(os.environ["TEST_CLOCK_ERROR"]), time.time
time.time = lambda: _true_time() + _error
