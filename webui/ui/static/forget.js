({ id, field, unless, defaults }) => (value, attempt) => {
  const { values = {} } = JSON.parse(attempt);
  const forgotten = (window.tpForgotten ??= {}); // after which attempt each handler last did so
  const stays = forgotten[id] === attempt || (values[field] ?? value) === value || values[unless];
  if (!stays) forgotten[id] = attempt;
  const updates = stays ? defaults.map(() => ({ __type__: "update" })) : defaults;
  return updates.length === 1 ? updates[0] : updates;
}
