// Made-up water levels in centimetres, for a run whose input has no baseUrl.
const SAMPLE_LEVELS = { Lisbon: [60, 340, 80, 320], Halifax: [30, 180, 40, 190], Auckland: [50, 310, 70, 300] };

async function readTides(input) {
    const { city, baseUrl } = getParams(input);
    if (!baseUrl) return { city, levels: SAMPLE_LEVELS[city] };
    const reply = await fetch(`${baseUrl}/tides?${new URLSearchParams({ city })}`);
    if (!reply.ok) throw new Error(`the tide table of ${city} answered ${reply.status}`);
    return { city, levels: (await reply.json()).levels };
}

async function measureRange(input) {
    const { city, levels } = getParams(input).tides;
    return { city, range: Math.max(...levels) - Math.min(...levels) };
}

async function compareHarbours(input) {
    const harbours = getParams(input).harbours.toSorted((one, other) => other.range - one.range);
    return { widest: harbours[0].city, harbours };
}
