// What the scripts that act share: requests to the API, the toast and the confirmation dialog.
import { byId } from "./live.js";

let toastTimer;

export function toast(text, isError = false) {
  Object.assign(byId("toast"), { textContent: text, hidden: !text, className: isError ? "bad" : "" });
  clearTimeout(toastTimer);
  if (text) toastTimer = setTimeout(() => toast(""), isError ? 15000 : 5000);
}

/** Posts a file as it is, and anything else as JSON. A refusal is thrown, with the server's words. */
export async function post(route, content) {
  const isFile = content instanceof Blob;
  const response = await fetch(route, {
    method: "POST",
    headers: isFile ? {} : { "content-type": "application/json" },
    body: isFile ? content : JSON.stringify(content),
  }).catch(() => Promise.reject(new Error("The server is out of reach.")));
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error.message);
  return answer;
}

/** Runs `work` unless the element is busy already, and shows its error if it fails. */
export async function busy(place, work) {
  if (place.ariaBusy) return;
  place.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    toast(error.message, true);
  }
  place.ariaBusy = null;
  document.dispatchEvent(new Event("acted"));
}

/** Makes an element. A child that is a string becomes text, never markup. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** Resolves to whether the user pressed `action`. Without an action, the dialog only informs. */
export function confirm(title, content, action, className = "primary") {
  const buttons = element(
    "form",
    { method: "dialog" },
    element("button", { autofocus: true }, action ? "Cancel" : "Close"),
    action && element("button", { value: "yes", className }, action),
  );
  const parts = [element("h2", {}, title), element("div", {}, ...content), buttons];
  const dialog = element("dialog", { ariaLabel: title }, ...parts);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
