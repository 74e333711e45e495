// Collects the decisions in a review table. It has Gradio's `element` and `trigger` in scope.
const choose = (row, choice) => (row.querySelector(`input[value=${choice}]`).checked = true);

element.addEventListener("input", ({ target }) => {
  if (target.matches("textarea, select")) choose(target.closest("tr"), "keep");
});

element.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-review]");
  if (!button || event.detail > 1) return;
  const rows = [...element.querySelectorAll("tr[data-row]")];
  if (button.dataset.review === "drop_all") return rows.forEach((row) => choose(row, "drop"));
  const decisions = rows.map((row) => ({
    index: Number(row.dataset.row),
    choice: row.querySelector("input:checked").value,
    answer: row.querySelector("textarea, select").value,
  }));
  trigger("decide", { action: button.dataset.review, job: button.dataset.job, decisions });
});

new MutationObserver(() => element.querySelector(".tp-review")?.scrollIntoView({ block: "nearest" })).observe(element, {
  childList: true,
  subtree: true,
});
