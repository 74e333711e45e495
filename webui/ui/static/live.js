// Runs once for each live panel, with its name as `panel`, and Gradio's `element`, `props`, `trigger` and `watch` in scope.
// The server draws everything and keeps no state, so a reload or a restart of the UI loses nothing.
const unfolded = new Set();
const askedJob = () => (props.job ?? "").split(" ")[0]; // Gradio drops the props of what it has yet to draw
let job = askedJob();
let newest = 0;

async function refresh() {
  const mine = ++newest;
  const query = new URLSearchParams({ job, query: props.query ?? "", unfolded: [...unfolded].join(",") });
  let html = null;
  let status = 0;
  try {
    const response = await fetch(`live/${panel}?${query}`);
    status = response.status;
    if (response.ok) html = await response.text();
  } catch {
    // The UI is down; the next poll tries again.
  }
  if (panel === "header") element.dataset.link = html !== null ? "up" : status === 401 ? "logged-out" : "down";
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
  const began = performance.now();
  const isShown = element.checkVisibility();
  if (!document.hidden && isShown) await refresh();
  const pause = Math.min(Math.max(1000, 5 * (performance.now() - began)), 4000); // a slow panel leaves the server time
  setTimeout(poll, isShown ? pause : 50);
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
    refresh().then(() => element.querySelector(".tp-title")?.scrollIntoView({ block: "nearest" }));
  }
  if (button?.dataset.action && event.detail < 2) {
    const act = (code = "") => trigger("act", { action: button.dataset.action, job: button.dataset.job, panel, code });
    if (!button.dataset.action.startsWith("mend:")) return act();
    const chooser = Object.assign(document.createElement("input"), { type: "file", accept: ".py" });
    chooser.onchange = async () => act(await chooser.files[0].text());
    chooser.click();
  }
});

watch("job", () => {
  if (!props.job) return;
  job = askedJob();
  refresh().then(() => element.querySelector(".tp-title")?.scrollIntoView({ block: "nearest", behavior: "smooth" }));
});
watch("query", refresh);
poll();
