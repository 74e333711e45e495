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

// Gradio redraws by position, so the focused element may go, or turn into another control. The focus follows the control.
const identity = ({ tagName, dataset, href, parentElement }) =>
  JSON.stringify([tagName, Object.entries(dataset).sort(), href, parentElement.dataset.fold]);
let focused = null;
document.addEventListener("pointerdown", ({ target }) => {
  if (!document.activeElement.contains(target) || document.activeElement === document.body) focused = null;
});
document.addEventListener("focusin", ({ target }) => (focused = element.contains(target) ? identity(target) : null));
new MutationObserver(() => {
  const now = document.activeElement;
  if (!focused || (now !== document.body && (!element.contains(now) || identity(now) === focused))) return;
  const control = [...element.querySelectorAll("button, a, summary")].find((each) => identity(each) === focused);
  control ? control.focus({ preventScroll: true }) : now.blur();
}).observe(element, { attributes: true, childList: true, subtree: true });

async function poll() {
  if (!document.hidden && element.checkVisibility()) await refresh();
  setTimeout(poll, element.checkVisibility() ? 1000 : 150);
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
