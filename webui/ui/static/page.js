// What holds for the whole page. It has Gradio's `props`, `trigger` and `watch` in scope.
document.documentElement.lang = props.language;

// A message's link to a field. The server opens the way there, and then names the control.
document.addEventListener("click", ({ target }) => {
  const field = target.closest("button[data-field]")?.dataset.field;
  const place = target.closest(".tp-screen, .tabitem")?.id;
  if (field) trigger("lead", { field, place: place ?? "", kind: target.closest("[data-kind]")?.dataset.kind ?? "" });
});
watch("focus", async () => {
  for (let tries = 0; tries < 100; tries++) {
    const control = document.querySelector(`#${props.focus.split(" ")[0]} :is(input, textarea):enabled`);
    if (control?.checkVisibility({ visibilityProperty: true })) {
      control.scrollIntoView({ block: "center" });
      return control.focus({ preventScroll: true });
    }
    await new Promise((done) => setTimeout(done, 100));
  }
});

// Gradio draws a tab or a section when it is first opened, and resets its boxes a frame later. Until then the style
// hides them, so that nothing can be typed and lost. It also leaves some of its own controls without a name.
function lookOver() {
  const fresh = document.querySelectorAll(".block :is(input, textarea):not([data-settled], .html-container *)");
  requestAnimationFrame(() => requestAnimationFrame(() => fresh.forEach((box) => (box.dataset.settled = ""))));
  document.querySelector(".overflow-menu > button:not([aria-label])")?.setAttribute("aria-label", props.more_tabs);
  // The drop box is named by the words that it shows, so that voice control finds it.
  document.querySelector(".tp-upload button[aria-dropeffect][aria-label]")?.removeAttribute("aria-label");
}
new MutationObserver(lookOver).observe(document.body, { childList: true, subtree: true });
lookOver();
document.body.classList.add("tp-settles");
