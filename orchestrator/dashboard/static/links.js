// On Flower's own pages of tasks: a link from each of a run's messages to the run.

const START_TASK = "orchestrator.start_workflow";
const MESSAGE_ID = /^([^~]+)~0[^~]*~[0-9a-f]{8}$/;

function addLink(place, id, name) {
  const run = name === START_TASK ? id : MESSAGE_ID.exec(id)?.[1];
  if (!run || !place || place.querySelector(".run-link")) return;
  const href = new URL(`../runs/${encodeURIComponent(run)}${/^\.\.?$/.test(run) ? "~" : ""}`, import.meta.url);
  const className = "run-link badge border text-body text-decoration-none";
  place.append(" ", Object.assign(document.createElement("a"), { href, className, textContent: "Open run" }));
}

const name = document.querySelector(".task-name-value");
if (name) addLink(name, document.getElementById("taskid").textContent, name.textContent.trim());

function linkRows() {
  if (!$.fn.dataTable.isDataTable("#tasks-table")) return;
  $("#tasks-table").DataTable().rows().every(function () {
    addLink(this.node()?.firstElementChild, this.data().uuid, this.data().name);
  });
}
$("#tasks-table").on("draw.dt", linkRows);
linkRows();
