(offer, present) => {
  const { box, text, replacing, always } = JSON.parse(offer);
  const filled = (window.tpFilled ??= {});
  const wasTyped = present && present !== filled[box] && present !== replacing;
  if (wasTyped && !always) return { __type__: "update" };
  return (filled[box] = text);
}
