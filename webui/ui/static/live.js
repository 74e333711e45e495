// Runs once for each live panel, with its name as `panel`, and Gradio's `element`, `props`, `trigger` and `watch` in scope.
// The server draws everything and keeps no state, so a reload or a restart of the UI loses nothing.
const unfolded = new Set();
let job = "";
let newest = 0;

async function refresh() {
  const mine = ++newest;
  const query = new URLSearchParams({ job, query: props.query ?? "", unfolded: [...unfolded].join(",") });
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

// The control that had the focus gets it back, or the keyboard would lose its place at every change.
const identity = (control) => JSON.stringify([control.tagName, control.dataset, control.href, control.parentElement.dataset]);
let focused = null;
document.addEventListener("pointerdown", () => (focused = null));
document.addEventListener("focusin", ({ target }) => (focused = element.contains(target) ? identity(target) : null));
new MutationObserver(() => {
  if (!focused || document.activeElement !== document.body) return;
  const controls = [...element.querySelectorAll("button, a, summary")];
  controls.find((each) => identity(each) === focused)?.focus({ preventScroll: true });
}).observe(element, { childList: true, subtree: true });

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
  const button = event.target.closest("button");
  const fold = event.target.closest("summary")?.parentElement.dataset.fold ?? button?.dataset.toggle;
  if (fold) {
    event.preventDefault();
    unfolded.has(fold) ? unfolded.delete(fold) : unfolded.add(fold);
    refresh();
  } else if (button?.dataset.show) {
    job = button.dataset.show;
    refresh();
  } else if (button?.dataset.copied) {
    copy(button);
  }
  if (button?.dataset.action && event.detail < 2) {
    trigger("act", { action: button.dataset.action, job: button.dataset.job, panel });
  }
});

watch("job", () => {
  if (!props.job) return;
  job = props.job;
  refresh();
  element.scrollIntoView({ block: "nearest", behavior: "smooth" });
});
watch("query", refresh);
poll();
