import argparse

from benchmarks import compare, memory, polling, recovery, replica, scale

PARTS = {
    part.__name__: part
    for part in (
        compare.compare,
        compare.overheads,
        replica.replica,
        scale.wide,
        scale.fairness,
        scale.growth,
        scale.capacity,
        polling.polled,
        recovery.recovery,
        memory.kept,
        memory.peak,
    )
}

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"by default all of: {', '.join(PARTS)}")
for name in parser.parse_args().parts or PARTS:
    if name not in PARTS:
        parser.error(f"there is no part {name!r}")
    print(f"== {name}", flush=True)
    for line in PARTS[name]():
        print(line, flush=True)
