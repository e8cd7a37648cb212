// The server draws every page. This keeps live ones fresh, opens details in a drawer, and sends forms.

import { keepFresh, request, showLocalTimes } from "./live.js";

const content = document.getElementById("content");
const drawer = document.getElementById("drawer");
const offline = document.getElementById("offline");

function openDrawer(url) {
  const holder = Object.assign(document.createElement("div"), { textContent: "Loading…" });
  const notice = Object.assign(document.createElement("p"), { className: offline.className, hidden: true });
  document.getElementById("drawer-content").replaceChildren(notice, holder);
  drawer.showModal();
  keepFresh({ url, holder, notice, seconds: 0, isWanted: () => drawer.open && holder.isConnected });
}

async function send(form, button) {
  const output = form.querySelector("output");
  const body = new URLSearchParams(new FormData(form, button));
  for (const box of form.querySelectorAll("textarea")) if (!box.offsetParent) body.delete(box.name); // not chosen
  button.disabled = true;
  try {
    const response = await request(form.getAttribute("action"), { method: "POST", body });
    if (response.redirected) return location.assign(response.url);
    if (response.status === 409) form.elements.force.hidden = false;
    const isExplained = response.headers.get("Content-Type")?.startsWith("text/plain");
    output.textContent = isExplained ? await response.text() : `The answer was ${response.status}. ${advice(form)}`;
  } catch (error) {
    output.textContent = `The dashboard did not answer (${error.message}). ${advice(form)}`;
  }
  output.hidden = button.disabled = false;
}

function advice(form) {
  if ("repeatable" in form.dataset) return "Press again: this form starts one run at most, until the page is reloaded.";
  return "Reload the page to see whether it was done.";
}

document.addEventListener("click", (event) => {
  if (event.target === drawer) return drawer.close(); // its backdrop
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  const row = getSelection().isCollapsed ? event.target.closest(".line, .task-list tr") : null;
  const link = event.target.closest("a") ?? row?.querySelector("[data-drawer]");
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

// Times are typed in the browser's zone, and sent in UTC, so that a link means the same to everybody.
document.addEventListener("formdata", ({ target, formData }) => {
  for (const input of target.querySelectorAll("[data-moment]")) {
    if (input.value) formData.set(input.name, new Date(input.value).toISOString());
  }
});

// A page that comes back from the browser's history has a spent form.
addEventListener("pageshow", (event) => event.persisted && location.reload());

showLocalTimes(document);
if (Number(content.dataset.pace)) {
  const onLoad = (page) => (document.title = page.title);
  keepFresh({ url: location.href, holder: content, notice: offline, seconds: content.dataset.pace, onLoad });
}
