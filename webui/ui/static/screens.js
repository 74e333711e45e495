// Chooses which screen of the Models tab the style shows. It has Gradio's `element`, `props` and `watch` in scope.
const focusButton = () => requestAnimationFrame(() => [...element.querySelectorAll("button")].find((each) => each.checkVisibility())?.focus());
element.addEventListener("click", ({ target }) => {
  const screen = target.closest("button[data-open]")?.dataset.open;
  if (!screen) return;
  props.value = screen;
  focusButton();
});
watch("value", focusButton);
