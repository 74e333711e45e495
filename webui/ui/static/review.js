// Collects the decisions in a review table. It has Gradio's `element` and `trigger` in scope.
const drafts = new Map(); // by job: the decisions that were not saved, which outlast Close and another job's review
const rows = () => [...element.querySelectorAll("tr[data-row]")];
const shownJob = () => element.querySelector("button[data-job]")?.dataset.job;
const answerBox = (row) => row.querySelector("[data-answer]");
const questionBox = (row) => row.querySelector("[data-question]");
const choose = (row, choice) => (row.querySelector(`input[value=${choice}]`).checked = true);
const decisions = () =>
  rows().map((row) => ({
    index: Number(row.dataset.row),
    choice: row.querySelector("input:checked").value,
    answer: answerBox(row).value,
    question: questionBox(row)?.value,
  }));

element.addEventListener("input", ({ target }) => {
  if (target.matches("textarea, select")) choose(target.closest("tr"), "keep");
  drafts.set(shownJob(), decisions());
});

element.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-review]");
  if (!button || event.detail > 1) return;
  if (button.dataset.review === "drop_all") {
    rows().forEach((row) => choose(row, "drop"));
    drafts.set(shownJob(), decisions());
  } else {
    trigger("decide", { action: button.dataset.review, job: button.dataset.job, decisions: decisions() });
  }
});

// "Train on these", on a teacher's card, takes the corrections too.
document.addEventListener(
  "click",
  (event) => {
    const job = event.target.closest("button[data-action=train_on]")?.dataset.job;
    if (!drafts.has(job)) return;
    event.stopPropagation();
    trigger("decide", { action: "use", job, decisions: drafts.get(job) });
  },
  { capture: true },
);

// Gradio reuses the boxes of the table that it replaces, with whatever was typed in them.
new MutationObserver(() => {
  const drafted = new Map(drafts.get(shownJob())?.map((decision) => [decision.index, decision]));
  for (const row of rows()) {
    const box = answerBox(row);
    const draft = drafted.get(Number(row.dataset.row));
    box.value = draft?.answer ?? box.defaultValue ?? box.querySelector("option[selected]")?.value ?? "";
    if (questionBox(row)) questionBox(row).value = draft?.question ?? questionBox(row).defaultValue;
    choose(row, draft?.choice ?? row.querySelector("input[checked]").value);
  }
  element.querySelector(".tp-review")?.scrollIntoView({ block: "nearest" });
}).observe(element, { childList: true, subtree: true, characterData: true, attributeFilter: ["data-job", "data-row"] });
