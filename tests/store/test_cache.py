from orchestrator.store.cache import SizedCache


def test_it_drops_its_oldest_values_and_always_keeps_its_newest():
    cache = SizedCache(2500)
    for name, size in zip("abcd", [1000] * 4, strict=True):
        cache.put(name, name, size)
    assert [name for name in "abcd" if cache.get(name)] == ["c", "d"]
    cache.put("huge", "value", 10**6)
    assert cache.get("huge")[0] == "value"
