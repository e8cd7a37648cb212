// What a Twinit script finds in scope. Requests and timers are carried out by host.py.
// Strict, so that the functions here stay out of the scope of a script, which may use the same names.
"use strict";

const waiting = new Map(); // an id, and what to do when the host reports that it has ended
const underWay = new Set();
let lastId = 0;

function start(job, onEnd) {
    waiting.set(++lastId, onEnd);
    __ask({ id: lastId, ...job }).then(deliver);
    return lastId;
}

function deliver(event) {
    if (!event) return;
    const onEnd = waiting.get(event.id);
    waiting.delete(event.id);
    if (waiting.size) __ask(null).then(deliver);
    onEnd?.(event);
}

const pairsOf = (given) => (given?.[Symbol.iterator] ? [...given] : Object.entries(given ?? {}));
const named = (name, message) => Object.assign(new Error(message), { name });

class Pairs {
    pairs = [];
    key(name) { return String(name); }
    append(name, value) { this.pairs.push([this.key(name), String(value)]); }
    delete(name) { this.pairs = this.pairs.filter(([key]) => key !== this.key(name)); }
    set(name, value) { this.delete(name); this.append(name, value); }
    getAll(name) { return this.pairs.filter(([key]) => key === this.key(name)).map(([, value]) => value); }
    has(name) { return this.getAll(name).length > 0; }
    forEach(visit) { this.pairs.forEach(([key, value]) => visit(value, key, this)); }
    entries() { return this.pairs.values(); }
    [Symbol.iterator]() { return this.entries(); }
}

class Headers extends Pairs {
    constructor(given) { super(); pairsOf(given).forEach(([name, value]) => this.append(name, value)); }
    key(name) { return String(name).toLowerCase(); }
    get(name) { return this.has(name) ? this.getAll(name).join(", ") : null; }
}

class URLSearchParams extends Pairs {
    constructor(given) {
        super();
        const decode = (text) => decodeURIComponent(text.replaceAll("+", " "));
        const split = (field) => field.split(/=(.*)/s, 2).map(decode);
        const pairs = typeof given === "string" ? given.replace(/^\?/, "").split("&").filter(Boolean).map(split) : given;
        pairsOf(pairs).forEach(([name, value = ""]) => this.append(name, value));
    }
    get(name) { return this.getAll(name)[0] ?? null; }
    toString() { return this.pairs.map((pair) => pair.map(encodeURIComponent).join("=")).join("&"); }
}

class Response {
    #text;
    constructor(url, { status, reason, headers, text }) {
        Object.assign(this, { url, status, statusText: reason, ok: status >= 200 && status < 300 });
        this.headers = new Headers(headers);
        this.#text = text;
    }
    async text() { return this.#text; }
    async json() { return __parse(this.#text); }
}

class AbortSignal {
    aborted = false;
    listeners = [];
    addEventListener(type, listener) { this.listeners.push(listener); }
    static timeout(delay) {
        const controller = new AbortController();
        setTimeout(() => controller.abort(named("TimeoutError", "the operation timed out")), delay);
        return controller.signal;
    }
}

class AbortController {
    signal = new AbortSignal();
    abort(reason = named("AbortError", "the operation was aborted")) {
        Object.assign(this.signal, { aborted: true, reason }).listeners.splice(0).forEach((listener) => listener());
    }
}

function requestOf(url, { method = "GET", headers: given, body, redirect }) {
    const headers = new Headers(given);
    const isForm = body instanceof URLSearchParams;
    if (body != null && typeof body === "object" && !isForm) {
        throw new TypeError("the body of a fetch is text or URLSearchParams; use JSON.stringify");
    }
    if (body != null && !headers.has("content-type")) {
        headers.set("content-type", isForm ? "application/x-www-form-urlencoded" : "text/plain;charset=UTF-8");
    }
    return {
        url: String(url),
        method: String(method),
        headers: Object.fromEntries(headers.pairs.map(([name]) => [name, headers.get(name)])),
        body: body == null ? null : String(body),
        follow: redirect !== "manual" && redirect !== "error",
    };
}

function fetch(url, options) {
    const { signal } = options ?? {};
    const reply = new Promise((resolve, reject) => {
        if (signal?.aborted) throw signal.reason;
        const id = start({ request: requestOf(url, options ?? {}) }, (event) =>
            event.error ? reject(new TypeError(`fetch failed: ${event.error}`)) : resolve(new Response(url, event)));
        signal?.addEventListener("abort", () => { waiting.delete(id); reject(signal.reason); });
    });
    const ended = Promise.allSettled([reply]).then(() => underWay.delete(ended));
    underWay.add(ended);
    return reply;
}

function setTimeout(callback, delay, ...values) {
    const milliseconds = Math.min(Math.max(Math.ceil(delay) || 0, 0), 2 ** 31);
    return start({ delay: milliseconds }, () => callback(...values));
}

// A request that the script did not await still goes out before its task completes.
async function finish(pending) {
    const result = await pending;
    while (underWay.size) await Promise.all(underWay);
    return result;
}

Object.assign(globalThis, { fetch, Headers, URLSearchParams, AbortController, AbortSignal, setTimeout }, {
    clearTimeout: (id) => { waiting.delete(id); },
    getParams: (input) => input,
    __libraries: Object.create({ PlatformApi: {} }), // scripts destructure it before they know that they need it
    __finish: finish,
});
