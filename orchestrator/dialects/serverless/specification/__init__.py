"""The DSL as its specification has it: each task's output is the next one's input."""
