"""The truth of every run, in Redis. format/ says what is stored, and lua/lib/context.lua under which keys."""
