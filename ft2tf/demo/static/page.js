// Called by the events that the Python modules define.

// On a phone the result is below the button, outside the viewport.
function scrollToElement(id) {
  document.getElementById(id)?.scrollIntoView({ behavior: "smooth", block: "nearest" });
}

function downloadFile(file) {
  if (file) Object.assign(document.createElement("a"), { href: file.url, download: file.orig_name }).click();
}

// Gradio's update of a component's properties. With none, the component is unchanged.
function createUpdate(properties = {}) {
  return { __type__: "update", ...properties };
}

function renderMessage(text) {
  const paragraph = Object.assign(document.createElement("p"), { className: "error-message", role: "alert" });
  paragraph.textContent = text;
  return text ? paragraph.outerHTML : "";
}

function scrollToMessage() {
  const messages = [...document.querySelectorAll(".error-message")];
  messages.find((message) => message.checkVisibility())?.scrollIntoView({ behavior: "smooth", block: "center" });
}

// Counts code points, as the server does.
function renderCounter(text, limit) {
  const count = [...(text ?? "")].length;
  const format = (number) => number.toLocaleString("en-US");
  const summary = `${format(count)} / ${format(limit)} characters`;
  return count > limit
    ? `<p class="counter over-limit">${summary}. Remove ${format(count - limit)}.</p>`
    : `<p class="counter">${summary}</p>`;
}

// Gradio reloads the page after a lost connection, so the inputs are kept in the browser tab's storage.
let areInputsRestored = false;

function saveInputs(ids, values) {
  if (areInputsRestored) ids.forEach((id, index) => sessionStorage.setItem(id, JSON.stringify(values[index])));
}

// Returns an update for each id. A file that the server no longer has is not restored.
async function restoreInputs(ids) {
  const restoreValue = async (id) => {
    if (sessionStorage.getItem(id) === null) return createUpdate();
    const value = JSON.parse(sessionStorage.getItem(id));
    const response = value?.url && (await fetch(value.url, { method: "HEAD", cache: "no-store" }).catch(() => null));
    return response?.ok === false ? createUpdate() : value;
  };
  const updates = await Promise.all(ids.map(restoreValue));
  areInputsRestored = true;
  return updates;
}

// Gradio dispatches no events between a lost connection and its reload, but the visitor can still type.
addEventListener("input", ({ target }) => {
  const box = target.closest(".counted-text");
  if (box) saveInputs([box.id], [target.value]);
});
