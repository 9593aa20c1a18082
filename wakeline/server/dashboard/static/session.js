// One session, live. live.py says what an update holds.
import "./actions.js";
import { byId, load, parse, patch } from "./live.js";
import "./work.js";

const [scroller, rows, tail] = ["scroller", "rows", "tail"].map(byId);
const query = new URLSearchParams(location.search);
const held = { id: scroller.dataset.session, from: 0, to: 0 };
let stream, retry;
let isFollowing = true;
let lastTop = 0;

// A browser allows six connections to a host, so only a tab that is in view holds one.
function connect() {
  stream?.close();
  clearTimeout(retry);
  if (document.hidden) return;
  stream = new EventSource(`/ui/stream?${new URLSearchParams(held)}`);
  stream.onmessage = ({ data }) => apply(JSON.parse(data));
  stream.onerror = () => {
    stream.close(); // left to itself, it would ask again for the rows that it was first asked for
    retry = setTimeout(connect, 1000);
  };
}

function apply(update) {
  const unfolded = [...tail.querySelectorAll("details[open] > summary b")].map(callOf);
  const add = (html) => {
    const added = prepare(html);
    for (const name of added.querySelectorAll(".tool summary b")) {
      if (unfolded.includes(callOf(name))) name.closest("details").open = true;
    }
    return added;
  };
  if (update.reset) rows.replaceChildren();
  if (update.earlier) {
    const anchor = rows.firstElementChild ?? tail;
    const top = anchor.offsetTop;
    rows.prepend(prepare(update.earlier));
    if (!CSS.supports("overflow-anchor: auto")) scroller.scrollTop += anchor.offsetTop - top;
  }
  if (update.later) rows.append(add(update.later));
  if ("tail" in update) tail.replaceChildren(add(update.tail));
  if (update.panels) showPanels(update.panels);
  Object.assign(held, { from: update.from, to: update.to });
  byId("loading").hidden = !held.from;
  if (!held.from && query.has("q")) showHit();
}

const callOf = (name) => name.textContent + name.nextElementSibling.textContent;

function showPanels(html) {
  const current = () => document.querySelector("#nodes :is(.running, .waiting, .failed, .paused)");
  const before = current();
  const [asked, wasAtEnd] = [question(), isFollowing || isAtEnd()];
  patch(html);
  if (question() !== asked && wasAtEnd) follow(true);
  if (current() !== before) current()?.scrollIntoView({ block: "nearest", inline: "center" });
  const steer = byId("steer");
  if (!steer) return;
  // Only a task reads a note. One that is being typed stays, but cannot be sent for now.
  const hasTask = Boolean(document.querySelector('#nodes .running[data-type="task"]'));
  steer.hidden = !hasTask && !steer.elements.note.value;
  steer.querySelector("button.primary").disabled = !hasTask;
}

/** A child comes as a heading. Its rows are fetched each time that it is unfolded. */
function prepare(html) {
  const parsed = parse(html);
  for (const child of parsed.querySelectorAll(".child:not(:has(.run))")) {
    const label = child.querySelector(".gist");
    const id = new URLSearchParams({ id: label.textContent });
    const link = Object.assign(document.createElement("a"), { href: `/ui/session?${id}` });
    link.append("Open its page");
    label.replaceChildren(link);
    child.open = false;
    child.addEventListener("toggle", async () => {
      if (!child.open) return;
      const told = await load(`/ui/transcript?${id}`);
      child.replaceChildren(child.firstElementChild, told ? parse(told) : "Its log cannot be read.");
    });
  }
  return parsed;
}

/** The row that a search found. One event can have several rows, and then the text decides. */
function showHit() {
  const [text, at] = [query.get("q").toLowerCase(), query.get("at") ?? ""];
  query.delete("q");
  const own = [...document.querySelectorAll(`#story .row[data-at~="${CSS.escape(at)}"]:not(.reasoning)`)];
  const row = own.find((row) => row.textContent.toLowerCase().includes(text)) ?? own.at(-1);
  if (!row) return;
  follow(false);
  row.classList.add("found");
  (row.closest("details") ?? row.querySelector("details"))?.setAttribute("open", "");
  row.scrollIntoView({ block: "center" });
}

const question = () => document.querySelector("#questions > *");

/** Following stops at the top of a question, so that a long one is read from its start. */
function end() {
  const bottom = scroller.scrollHeight - scroller.clientHeight;
  if (!question()) return bottom;
  const offset = question().getBoundingClientRect().top - scroller.getBoundingClientRect().top;
  return Math.min(bottom, scroller.scrollTop + offset - 8);
}

const isAtEnd = () => end() - scroller.scrollTop < 30;

function follow(wanted) {
  isFollowing = wanted;
  byId("latest").hidden = wanted;
  if (wanted) scroller.scrollTop = end();
  lastTop = scroller.scrollTop;
}

const resizes = new ResizeObserver(() => isFollowing && scroller.scrollTop < end() && follow(true));
resizes.observe(byId("story"));
resizes.observe(scroller);
scroller.addEventListener("scroll", () => {
  const wentUp = scroller.scrollTop < lastTop;
  lastTop = scroller.scrollTop;
  if (wentUp && !isAtEnd()) follow(false);
  else if (!wentUp && !isFollowing && isAtEnd()) follow(true);
});
scroller.addEventListener("click", ({ target }) => {
  if (!target.closest("summary") || target.closest(".question")) return;
  isFollowing = false; // what is being unfolded stays where it is
  setTimeout(() => follow(isAtEnd()), 100);
});
byId("latest").addEventListener("click", () => follow(true));
document.querySelector(".composer")?.addEventListener("submit", () => follow(true));
byId("show").addEventListener("change", ({ target }) => {
  byId("story").dataset.show = target.value;
  follow(true);
});
byId("details").addEventListener("click", ({ target }) => {
  target.ariaPressed = document.body.classList.toggle("details");
});
document.addEventListener("visibilitychange", connect);
addEventListener("pagehide", () => stream?.close());
addEventListener("pageshow", ({ persisted }) => persisted && connect());
if (matchMedia("(pointer: fine)").matches) (document.querySelector("textarea") ?? scroller).focus();
connect();
