// The server draws every page. This keeps live ones fresh, opens details in a drawer, and sends forms.

const POLL_MS = 1000;
const drawer = document.getElementById("drawer");
const drawerContent = document.getElementById("drawer-content");
const offline = document.getElementById("offline");
let isPressed = false;

function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    time.title = time.textContent;
    time.textContent = new Date(time.dateTime).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
  }
}

// A page opened as http://user:password@host/ may not fetch URLs that are relative to it.
function request(url, options) {
  const target = new URL(url, location.href);
  target.username = target.password = "";
  return fetch(target, options);
}

async function load(url) {
  const response = await request(url);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) throw new Error(page.getElementById("refusal")?.textContent ?? response.statusText);
  showLocalTimes(page);
  return page;
}

function isInUse(region) {
  const selection = getSelection();
  return isPressed || (!selection.isCollapsed && selection.containsNode(region, true));
}

function replace(region, fresh) {
  const focused = region.contains(document.activeElement) && document.activeElement.closest("a, button");
  const position = [...region.querySelectorAll("a, button")].indexOf(focused);
  const scrolled = [...region.querySelectorAll(".scrolls, pre")].map((box) => [box.scrollLeft, box.scrollTop]);
  region.replaceWith(fresh);
  fresh.querySelectorAll(".scrolls, pre").forEach((box, index) => box.scrollTo(...(scrolled[index] ?? [0, 0])));
  fresh.querySelectorAll("a, button")[position]?.focus({ preventScroll: true });
}

// A form's token is masked anew in every answer, which is no reason to redraw it.
const comparable = (region) => region.outerHTML.replace(/<input type="hidden"[^>]*>|<output.*?<\/output>/gs, "");

// Redraws the regions that `find` gives, for as long as one of them is live.
async function keepFresh(url, find) {
  let pause = POLL_MS;
  while (find().some((region) => "live" in region.dataset)) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) continue;
    const began = performance.now();
    try {
      const page = await load(url);
      offline.hidden = true;
      if (find().some(isInUse)) continue;
      for (const region of find()) {
        const fresh = page.getElementById(region.id);
        if (fresh && comparable(fresh) !== comparable(region)) replace(region, fresh);
      }
    } catch (error) {
      offline.textContent = `Not up to date, trying again: ${error.message}`;
      offline.hidden = false;
    }
    pause = Math.max(POLL_MS, 5 * (performance.now() - began)); // watching must not slow a long run
  }
}

async function openDrawer(url) {
  const holder = document.createElement("div");
  holder.textContent = "Loading…";
  drawerContent.replaceChildren(holder);
  drawer.showModal();
  try {
    holder.replaceChildren((await load(url)).getElementById("detail"));
    keepFresh(url, () => (drawer.open && holder.isConnected ? [...holder.children] : []));
  } catch (error) {
    holder.textContent = error.message;
  }
}

async function send(form, button) {
  const output = form.querySelector("output");
  const body = new URLSearchParams(new FormData(form, button));
  button.disabled = true;
  try {
    const response = await request(form.getAttribute("action"), { method: "POST", body });
    if (response.redirected) return location.assign(response.url);
    if (response.status === 409) form.elements.force.hidden = false;
    const isExplained = response.headers.get("Content-Type")?.startsWith("text/plain");
    output.textContent = isExplained ? await response.text() : `${response.statusText}; reload the page and try again.`;
  } catch (error) {
    output.textContent = `The dashboard did not answer, so check the list of runs before you try again: ${error.message}`;
  }
  output.hidden = button.disabled = false;
}

document.addEventListener("click", (event) => {
  if (event.target === drawer) return drawer.close(); // its backdrop
  if (event.ctrlKey || event.metaKey || event.shiftKey || !getSelection().isCollapsed) return;
  const link = event.target.closest("a") ?? event.target.closest(".line, .task-list tr")?.querySelector("[data-drawer]");
  if (!link || !("drawer" in link.dataset)) return;
  event.preventDefault();
  openDrawer(link.href);
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  const question = event.submitter.dataset.confirm ?? form.dataset.confirm;
  if (!question || confirm(question)) send(form, event.submitter);
});

// A click is lost if its element is redrawn between the press and the release.
for (const type of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
  document.addEventListener(type, () => (isPressed = type === "pointerdown"));
}

showLocalTimes(document);
keepFresh(location.href, () => [...document.querySelectorAll(".runs > [data-region]")]);
