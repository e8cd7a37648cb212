"""Included in a worker, this leaves ended runs as plain hashes, for tests that measure or damage them."""

from orchestrator.store.packing import Packer

Packer.pack_all = lambda self, due: None
