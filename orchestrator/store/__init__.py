"""The truth of every run, in Redis. lua/lib/base.lua has the key map, and fields.py the inside of a run's hash."""
