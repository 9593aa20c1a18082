// The pages about the whole store. They fetch themselves again, and so hold no connection.
import "./actions.js";
import { byId, load, patch, poll } from "./live.js";

let latest = 0;
let typing;
let shown = {}; // the address and the ETag of what is on the page

async function refresh() {
  const mine = ++latest;
  const held = shown.url === location.href ? { ...shown } : { url: location.href };
  const html = await load(held.url, held);
  if (html === undefined || mine !== latest) return;
  patch(html);
  shown = held;
}

function go(url) {
  history.replaceState(null, "", url);
  refresh();
}

// `data-refresh` marks what changes the query: a link, or a field and the event that counts.
for (const type of ["input", "change"]) {
  document.addEventListener(type, ({ target }) => {
    if (!target.closest(`[data-refresh="${type}"]`)) return;
    const url = new URL(location.href);
    if (target.value) url.searchParams.set(target.name, target.value);
    else url.searchParams.delete(target.name);
    clearTimeout(typing);
    typing = setTimeout(go, 150, url);
  });
}
document.addEventListener("click", (event) => {
  if (!event.target.matches("a[data-refresh]")) return;
  event.preventDefault();
  go(event.target.href);
});
document.querySelector(".chart svg")?.addEventListener("pointerover", ({ target }) => {
  byId("reading").value = target.closest("g")?.querySelector("title").textContent ?? "";
});

if (document.querySelector("[data-live]")) poll(refresh, 1000);
