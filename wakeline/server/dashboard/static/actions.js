// A form with `data-post` sends its fields to that route of the API, as JSON.
import { keep, kept, keyOf, save } from "./drafts.js";
import { attachedTo, detach } from "./images.js";
import "./review.js";
import { busy, post, toast } from "./ui.js";

function answerIn(fieldset) {
  return {
    id: JSON.parse(fieldset.dataset.id),
    selected: [...fieldset.querySelectorAll(":checked")].map((box) => JSON.parse(box.value)),
    custom: fieldset.querySelector(".custom").value,
  };
}

function bodyOf(form, submitter) {
  const typed = (field, value) => ({ number: Number(value), checkbox: true })[field.type] ?? value;
  const fields = [...new FormData(form, submitter)]
    .filter(([name, value]) => value.trim() && !name.startsWith("choice-"))
    .map(([name, value]) => [name, typed(form.elements[name], value)]);
  const answers = [...form.querySelectorAll("fieldset[data-id]")].map(answerIn);
  if (answers.length && submitter.value === "approve") fields.push(["answers", answers]);
  if (submitter?.matches("[data-for-project]")) fields.push(["for_project", true]);
  return Object.fromEntries(fields);
}

/** A message may have arrived although no answer did. Sent again, it has the same key, so the server
 * takes it once. */
function withKey(place, body) {
  const content = JSON.stringify(body);
  const last = kept(place);
  const key = last?.content === content ? last.key : crypto.randomUUID();
  keep(place, { content, key, text: body.input ?? body.note });
  return { ...body, idempotency_key: key };
}

async function send(form, submitter) {
  const box = form.querySelector("textarea");
  const text = box?.value;
  const attempt = `attempt:${keyOf(form)}`;
  let body = bodyOf(form, submitter);
  const images = await attachedTo(form);
  if (text?.trim() === "" && !images.length) return box.focus();
  if (form.dataset.post === "/runs") body = { input: "", ...body, images };
  if (box) body = withKey(attempt, body);
  const answer = await post(form.dataset.post, body);
  const words = (answer.warnings ?? []).join("; ") || (form.dataset.done ?? "");
  // Only now, so that a refusal loses nothing; and what was typed since then stays.
  const rest = box?.value.startsWith(text) ? box.value.slice(text.length) : box?.value;
  form.reset();
  if (box) box.value = rest;
  save(form);
  detach(images);
  keep(attempt, undefined);
  if ("opens" in form.dataset) {
    sessionStorage.toast = words;
    location.assign(`/ui/session?${new URLSearchParams({ id: answer.id })}`);
  } else toast(words);
}

// Once a message is deleted, the same words are a new message.
document.addEventListener("input", ({ target }) => {
  if (!target.matches("[data-post] textarea")) return;
  const attempt = `attempt:${keyOf(target.form)}`;
  if (!target.value.startsWith(kept(attempt)?.text ?? "")) keep(attempt, undefined);
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.dataset.post) return;
  event.preventDefault();
  busy(form, () => send(form, event.submitter));
});

document.addEventListener("click", (event) => {
  // The second half of a double click would land on the next question, or on Resume after Cancel.
  if (event.detail > 1 && event.target.closest("form button")) event.preventDefault();
  if (event.target.id === "toast") toast("");
});

// A radio button cannot be cleared, so writing your own answer takes back the chosen option.
document.addEventListener("input", ({ target }) => {
  if (!target.matches("fieldset .custom")) return;
  for (const box of target.closest("fieldset").querySelectorAll("[type=radio]")) box.checked = false;
});

// A role and a plan are for a conversation. A disabled field is not sent.
function fitToWorkflow() {
  const isRun = document.querySelector("[name=workflow]:checked:not([data-conversation])");
  for (const field of document.querySelectorAll(".new :is([name=role], [name=plan], .attach)")) field.disabled = Boolean(isRun);
}
for (const type of ["change", "patched"]) document.addEventListener(type, fitToWorkflow);
fitToWorkflow();

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const hasKeyboard = matchMedia("(pointer: fine)").matches || event.ctrlKey || event.metaKey;
  if (key === "Enter" && target.matches("[data-post] textarea") && hasKeyboard && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    if (!target.form.querySelector("button.primary:disabled")) target.form.requestSubmit();
  } else if (key === "/" && !target.matches("input, textarea, select")) {
    event.preventDefault();
    document.querySelector(".search input, textarea")?.focus();
  }
});

toast(sessionStorage.toast ?? "");
delete sessionStorage.toast;
