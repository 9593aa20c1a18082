// A form with `data-post` sends its fields to that route of the API, as JSON.
import { byId } from "./live.js";

const sending = new WeakSet();
let toastTimer;

function toast(text, isError = false) {
  Object.assign(byId("toast"), { textContent: text, hidden: !text, className: isError ? "bad" : "" });
  clearTimeout(toastTimer);
  if (text) toastTimer = setTimeout(() => toast(""), isError ? 15000 : 5000);
}

function answerIn(fieldset) {
  return {
    id: JSON.parse(fieldset.dataset.id),
    selected: [...fieldset.querySelectorAll(":checked")].map((box) => JSON.parse(box.value)),
    custom: fieldset.querySelector(".custom").value,
  };
}

async function post(form, submitter) {
  const fields = [...new FormData(form, submitter)]
    .filter(([name, value]) => value.trim() && !name.startsWith("choice-"))
    .map(([name, value]) => [name, form.elements[name].type === "number" ? Number(value) : value]);
  const answers = [...form.querySelectorAll("fieldset[data-id]")].map(answerIn);
  if (answers.length && submitter.value === "approve") fields.push(["answers", answers]);
  if (submitter?.matches("[data-for-project]")) fields.push(["for_project", true]);
  const response = await fetch(form.dataset.post, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(Object.fromEntries(fields)),
  }).catch(() => Promise.reject(new Error("The server is out of reach.")));
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error.message);
  return answer;
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.post) return;
  event.preventDefault();
  const box = form.querySelector("textarea");
  const text = box?.value;
  if (sending.has(form) || text?.trim() === "") return;
  sending.add(form);
  form.ariaBusy = "true";
  try {
    const answer = await post(form, event.submitter);
    const words = (answer.warnings ?? []).join("; ") || (form.dataset.done ?? "");
    // Only now, so that a refusal loses nothing; and what was typed since then stays.
    if (box?.value.startsWith(text)) box.value = box.value.slice(text.length);
    if ("opens" in form.dataset) {
      sessionStorage.toast = words;
      location.assign(`/ui/session?${new URLSearchParams({ id: answer.id })}`);
    } else toast(words);
  } catch (error) {
    toast(error.message, true);
  }
  sending.delete(form);
  form.ariaBusy = null;
  document.dispatchEvent(new Event("acted"));
});

document.addEventListener("click", (event) => {
  // The second half of a double click would land on the next question, or on Resume after Cancel.
  if (event.detail > 1 && event.target.closest("[data-post] button")) event.preventDefault();
  if (event.target.id === "toast") toast("");
});

// A radio button cannot be cleared, so writing your own answer takes back the chosen option.
document.addEventListener("input", ({ target }) => {
  if (!target.matches("fieldset .custom")) return;
  for (const box of target.closest("fieldset").querySelectorAll("[type=radio]")) box.checked = false;
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const hasKeyboard = matchMedia("(pointer: fine)").matches || event.ctrlKey || event.metaKey;
  if (key === "Enter" && target.matches("textarea") && hasKeyboard && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    if (!target.form.querySelector("button.primary:disabled")) target.form.requestSubmit();
  } else if (key === "/" && !target.matches("input, textarea, select")) {
    event.preventDefault();
    document.querySelector(".search input, textarea")?.focus();
  }
});

toast(sessionStorage.toast ?? "");
delete sessionStorage.toast;
