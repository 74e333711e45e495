// Makes the Copy buttons inside `element` work. Each copies the text before it.
element.addEventListener("click", async (event) => {
  const button = event.target.closest("button[data-copied]");
  if (!button) return;
  const source = button.previousElementSibling;
  getSelection().selectAllChildren(source);
  // The clipboard API exists only on HTTPS and localhost.
  await (navigator.clipboard?.writeText(source.textContent) ?? document.execCommand("copy"));
  const label = button.textContent;
  button.textContent = button.dataset.copied;
  setTimeout(() => (button.textContent = label), 1200);
});
