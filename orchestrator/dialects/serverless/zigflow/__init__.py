"""Zigflow: tasks share `$data`, calls retry by themselves, and named lists are workflows of their own."""
