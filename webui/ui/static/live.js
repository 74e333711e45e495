// Runs once for each live panel, with its name as `panel`, and Gradio's `element`, `props`, `trigger` and `watch` in scope.
// The server draws everything and keeps no state, so a reload or a restart of the UI loses nothing.
const unfolded = new Set();
let job = "";
let newest = 0;

async function refresh() {
  const mine = ++newest;
  const query = new URLSearchParams({ job, unfolded: [...unfolded].join(",") });
  let html = null;
  try {
    const response = await fetch(`live/${panel}?${query}`);
    if (response.ok) html = await response.text();
  } catch {
    // The UI is down; the next poll tries again.
  }
  if (panel === "header") element.classList.toggle("tp-is-offline", html === null);
  if (html !== null && mine === newest && html !== props.value) props.value = html;
}

async function poll() {
  if (!document.hidden && element.checkVisibility()) await refresh();
  setTimeout(poll, element.checkVisibility() ? 1000 : 150);
}

async function copy(button) {
  const source = button.previousElementSibling;
  getSelection().selectAllChildren(source);
  // The clipboard API exists only on HTTPS and localhost.
  await (navigator.clipboard?.writeText(source.textContent) ?? document.execCommand("copy"));
  const label = button.textContent;
  button.textContent = button.dataset.copied;
  setTimeout(() => (button.textContent = label), 1200);
}

element.addEventListener("click", (event) => {
  const fold = event.target.closest("summary")?.parentElement.dataset.fold;
  const button = event.target.closest("button");
  if (fold) {
    event.preventDefault();
    unfolded.has(fold) ? unfolded.delete(fold) : unfolded.add(fold);
    refresh();
  } else if (button?.dataset.show) {
    job = button.dataset.show;
    refresh();
  } else if (button?.dataset.copied) {
    copy(button);
  } else if (button?.dataset.action && event.detail < 2) {
    trigger("act", { action: button.dataset.action, job: button.dataset.job, panel });
  }
});

watch("job", () => {
  if (!props.job) return;
  job = props.job;
  refresh();
  element.scrollIntoView({ block: "nearest", behavior: "smooth" });
});
poll();
