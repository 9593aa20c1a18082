// Keeps what is typed in a form until it has been sent, so that a refresh or a reload loses nothing.
const PREFIX = "draft:";
const LIFETIME = 30 * 86400 * 1000;
const FIELDS = "input:not([type=hidden], [type=file], [data-refresh]), textarea[name], select[name]";

/** Storage can be full. The page then works without it. */
export function keep(key, value) {
  try {
    if (value === undefined) localStorage.removeItem(PREFIX + key);
    else localStorage.setItem(PREFIX + key, JSON.stringify({ value, time: Date.now() }));
  } catch {}
}

export function kept(key) {
  try {
    const { value, time } = JSON.parse(localStorage.getItem(PREFIX + key));
    if (Date.now() - time < LIFETIME) return value;
  } catch {}
}

export const keyOf = (form) => form.dataset.draft ?? form.dataset.post;

const isChoice = (field) => ["radio", "checkbox"].includes(field.type);
const nameOf = (field) => (isChoice(field) ? `${field.name}=${field.value}` : field.name);
const current = (field) => (isChoice(field) ? "checked" : "value");
const initial = (field) => (isChoice(field) ? field.defaultChecked : (field.defaultValue ?? ""));

/** Only a field that the user has changed is stored, so the server's newer defaults still show. */
export function save(form) {
  const changed = [...form.querySelectorAll(FIELDS)].filter((f) => f[current(f)] !== initial(f));
  const draft = Object.fromEntries(changed.map((field) => [nameOf(field), field[current(field)]]));
  keep(keyOf(form), changed.length ? draft : undefined);
}

const restored = new WeakSet();

function restore(form) {
  const draft = kept(keyOf(form)) ?? {};
  for (const field of form.querySelectorAll(FIELDS)) {
    const value = draft[nameOf(field)];
    if (value !== undefined && !restored.has(field)) field[current(field)] = value;
    restored.add(field);
  }
}

const forms = () => document.querySelectorAll("form:is([data-post], [data-draft])");

addEventListener("input", ({ target }) => target.form && keyOf(target.form) && save(target.form));
document.addEventListener("patched", () => forms().forEach(restore));
// Another tab has edited or sent a draft, so this one must not offer the old text again.
addEventListener("storage", ({ key }) => {
  for (const form of forms()) {
    if (key !== PREFIX + keyOf(form)) continue;
    form.reset();
    for (const field of form.elements) restored.delete(field);
    restore(form);
  }
});

for (const key of Object.keys(localStorage).filter((key) => key.startsWith(PREFIX))) {
  if (kept(key.slice(PREFIX.length)) === undefined) localStorage.removeItem(key);
}
forms().forEach(restore);
