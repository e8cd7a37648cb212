// Keeps a part of the page as the server would draw it now. Only what differs is changed, so a selection, the focus, a
// scroll and a click that is under way all survive.

const SLOWEST_ANSWER_MS = 60_000;

export function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    time.title = time.textContent;
    time.textContent = new Date(time.dateTime).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
  }
  for (const input of root.querySelectorAll('[data-moment]:not([data-moment=""])')) {
    const moment = new Date(Number(input.dataset.moment));
    input.defaultValue = new Date(moment - moment.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
  }
}

// A page opened as http://user:password@host/ may not fetch URLs that are relative to it.
export function request(url, options) {
  const target = new URL(url, location.href);
  target.username = target.password = "";
  return fetch(target, { signal: AbortSignal.timeout(SLOWEST_ANSWER_MS), ...options });
}

async function load(url) {
  const response = await request(url);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok || !page.getElementById("content")) {
    throw new Error(page.getElementById("refusal")?.textContent ?? `the answer was ${response.status}`);
  }
  showLocalTimes(page);
  return page;
}

// Text goes by the element after it, so that no element has to move when another comes or goes.
function keyOf(node) {
  if (!(node instanceof Element)) return `before ${node.nextSibling instanceof Element && keyOf(node.nextSibling)}`;
  return [node.nodeName, ...["id", "data-key", "action"].map((name) => node.getAttribute(name))].join();
}

function update(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (!(node instanceof Element)) return void (node.data = fresh.data);
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  if (node.nodeName !== "FORM") updateChildren(node, fresh); // what is in a form is its user's
}

function updateChildren(node, fresh) {
  const spare = new Map([...node.childNodes].map((child) => [keyOf(child), []]));
  for (const child of node.childNodes) spare.get(keyOf(child)).push(child);
  const pairs = [...fresh.childNodes].map((child) => [spare.get(keyOf(child))?.shift(), child]);
  for (const left of [...spare.values()].flat()) left.remove();
  let next = node.firstChild;
  for (const [kept, child] of pairs) {
    if (kept && kept === next) next = next.nextSibling;
    else node.insertBefore(kept ?? child, next);
    if (kept) update(kept, child);
  }
}

// Fills `holder` from a URL after `seconds`, and again at whatever pace that page asks for, while it `isWanted`.
export async function keepFresh({ url, holder, notice, seconds, isWanted = () => true, onLoad = () => {} }) {
  for (let pause = seconds * 1000; ; ) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (!isWanted()) return;
    pause = 1000;
    if (document.hidden) continue;
    const began = performance.now();
    try {
      const page = await load(url);
      const content = page.getElementById("content");
      updateChildren(holder, content);
      onLoad(page);
      notice.hidden = true;
      if (!(pause = content.dataset.pace * 1000)) return;
    } catch (error) {
      notice.textContent = `Not up to date, trying again: ${error.message}`;
      notice.hidden = holder.querySelector("#refusal")?.textContent === error.message;
    }
    pause = Math.max(pause, 5 * (performance.now() - began)); // watching must not slow a long run
  }
}
