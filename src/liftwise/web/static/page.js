// The server writes every word and number. This only fetches them sooner than a click would.

const byId = (id) => document.getElementById(id);

async function ask(url, headers) {
  const response = await fetch(url, { headers }).catch(() => null);
  byId("offline").hidden = Boolean(response) && response.status !== 403;
  return byId("offline").hidden ? response : null;
}

// Replaces the parts that the server now draws differently, and leaves what is being typed alone.
function adopt(page) {
  const focused = document.activeElement.id;
  for (const fresh of page.querySelectorAll("[data-part]")) {
    const old = byId(fresh.id);
    if (!old || old === fresh) continue;
    if (old.dataset.part !== fresh.dataset.part || "fresh" in fresh.dataset) {
      [old.dataset.part, old.className] = [fresh.dataset.part, fresh.className];
      old.replaceChildren(...fresh.childNodes);
    }
  }
  if (focused && document.activeElement.id !== focused) byId(focused)?.focus();
  for (const input of document.querySelectorAll(".field [aria-describedby]")) {
    input.ariaInvalid = Boolean(input.closest(".field").querySelector(".error").textContent);
  }
}

function addressOf(form) {
  const address = new URL(form.getAttribute("action"), location);
  for (const [name, value] of new FormData(form)) address.searchParams.append(name, value);
  return address;
}

async function pageAt(address, headers) {
  const response = await ask(address, headers);
  return response && new DOMParser().parseFromString(await response.text(), "text/html");
}

// One request at a time, always for the form as it stands when the last one has been answered.
function followTyping(form) {
  const isInstant = form.dataset.live === "input";
  let changed = [];

  async function refresh() {
    const count = changed.length;
    const address = addressOf(form);
    if (!isInstant) changed.forEach((name) => address.searchParams.append("changed", name));
    const page = await pageAt(address, { "Without-Chart": "yes" });
    const kept = page?.querySelector("[data-address]")?.dataset.address ?? addressOf(form);
    // Fields drawn for an earlier state of the form would undo what the user has done since.
    if (page && (isInstant || changed.length === count)) adopt(page);
    if (page && byId("chart") && changed.length === count) adopt((await pageAt(address)) ?? page);
    if (changed.length > count) return refresh();
    [changed, form.ariaBusy] = [[], false];
    history.replaceState(null, "", kept);
  }

  form.addEventListener(form.dataset.live, (event) => {
    form.ariaBusy = true;
    if (changed.push(event.target.name) === 1) refresh();
  });
  form.addEventListener("input", (event) => {
    const isTyped = event instanceof InputEvent;
    if (isTyped && !isInstant) history.replaceState(null, "", addressOf(form));
  });
  form.addEventListener("submit", (event) => {
    if (isInstant) event.preventDefault();
  });
}

function causeOf({ responseText }) {
  const page = new DOMParser().parseFromString(responseText, "text/html");
  return (page.querySelector(".lead") ?? page.body).textContent;
}

function takeFiles(form) {
  const [idle, sending, error, bar] = [".idle", ".sending", ".error", "progress"].map((part) =>
    form.querySelector(part),
  );
  let request;

  function rest(message) {
    [idle.hidden, sending.hidden, error.textContent] = [false, true, message];
    byId("files").value = "";
  }

  function send(files) {
    if (!files.length) return;
    const size = files.reduce((total, file) => total + file.size, 0);
    if (size > Number(form.dataset.largest)) return rest(form.dataset.tooLarge);
    const body = new FormData();
    for (const file of files) body.append("files", file);
    request?.abort();
    request = new XMLHttpRequest(); // which, unlike fetch, tells how much has been sent
    request.upload.onprogress = (event) => (bar.value = event.loaded / event.total);
    request.onerror = () => rest("That could not be read. It may be a folder, or liftwise has stopped.");
    request.onload = () => {
      rest(request.status === 200 ? "" : causeOf(request));
      if (request.status === 200) location.assign(request.responseURL);
    };
    request.open("POST", form.action);
    request.send(body);
    [idle.hidden, sending.hidden, error.textContent] = [true, false, ""];
  }

  form.addEventListener("change", (event) => send([...event.target.files]));
  form.addEventListener("reset", () => {
    request.abort();
    rest("");
  });
  for (const name of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", name === "dragover");
      if (name === "drop") send([...event.dataTransfer.files]);
    });
  }
}

async function followProgress(panel) {
  for (let response; (response = await ask(panel.dataset.progress)); ) {
    const { ended, step, seconds } = await response.json();
    if (ended) return location.replace(location.pathname + location.search);
    if (byId("step").textContent !== step) byId("step").textContent = step;
    byId("seconds").textContent = `${seconds} s`;
  }
}

document.addEventListener("click", ({ target }) => {
  const input = byId(target.dataset?.pick);
  if (!input) return;
  input.value = target.value;
  input.dispatchEvent(new Event("change", { bubbles: true }));
});
document.querySelectorAll("form[data-live]").forEach(followTyping);
document.querySelectorAll("form[data-upload]").forEach(takeFiles);
document.querySelectorAll("[data-progress]").forEach(followProgress);

const atFault = document.querySelector("#setup .field:has(.error:not(:empty))");
atFault?.querySelector("input:not([type=hidden]), select, textarea")?.focus();
atFault?.scrollIntoView({ block: "center" });
