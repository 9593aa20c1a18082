// The review card. Its diff is fetched once, and the comments on its lines become the note.
import { keep, kept } from "./drafts.js";
import { load, parse } from "./live.js";
import { busy, confirm, counted, element, post } from "./ui.js";

const LINE = ".line:not(.info)";
const MOST_QUOTED = 300; // characters of a line
const watched = new WeakSet();

// A draft belongs to the run's node, so it outlasts a review that is replaced by a newer one.
const keyOf = (review) => `comments:${review.querySelector("form").dataset.draft}`;
const linesOf = (part) => [...part.querySelectorAll(LINE)];
const pathOf = (line) => line.closest(".file").dataset.path;
const isComment = (node) => node?.matches(".comment");

function placeOf(line) {
  const isRemoved = line.matches(".removed");
  return `${pathOf(line)}:${isRemoved ? `${line.dataset.old} (removed)` : line.dataset.new}`;
}

function commentsIn(review) {
  return [...review.querySelectorAll(".comment")]
    .map((box) => ({ box, line: box.previousElementSibling, text: box.querySelector("textarea").value }))
    .filter(({ text }) => text.trim());
}

function spelledOut({ line, text }) {
  const code = [...line.textContent];
  const quoted = code.slice(0, MOST_QUOTED).join("") + (code.length > MOST_QUOTED ? "…" : "");
  return `${placeOf(line)}\n> ${quoted}\n${text.trim()}`;
}

const joined = (parts) => parts.filter(Boolean).join("\n\n");
const noteOf = (review) => joined([review.querySelector("[name=note]").value.trim(), ...commentsIn(review).map(spelledOut)]);

function save(review) {
  const comments = commentsIn(review).map((one) => [Number(one.box.dataset.index), one.text, spelledOut(one)]);
  keep(keyOf(review), comments.length ? { question: review.dataset.question, comments } : undefined);
  review.querySelector("output").value = comments.length ? `${counted(comments.length, "comment")} to send` : "";
}

/** Returns the box under a line, and makes it if there is none. `index` counts the review's lines. */
function commentOn(line, index = linesOf(line.closest(".review")).indexOf(line)) {
  if (!isComment(line.nextElementSibling)) {
    const label = placeOf(line);
    const text = element("textarea", { rows: 1, placeholder: "Comment", ariaLabel: `Comment on ${label}` });
    const remove = element("button", { type: "button", ariaLabel: `Remove the comment on ${label}` }, "✕");
    const box = element("div", { className: "comment" }, text, remove);
    box.dataset.index = index;
    line.after(box);
  }
  return line.nextElementSibling.querySelector("textarea");
}

/** One line of each file is a tab stop, and the arrow keys move it. */
function focusOn(line) {
  line.closest(".file").querySelector(".line[tabindex]")?.removeAttribute("tabindex");
  line.tabIndex = 0;
  line.focus();
}

function leave(box, isRemoved) {
  const review = box.closest(".review");
  focusOn(box.previousElementSibling);
  if (isRemoved || !box.querySelector("textarea").value.trim()) box.remove();
  save(review);
}

async function fill(review) {
  const html = await load(`/ui/review?${new URLSearchParams({ id: review.dataset.question })}`);
  if (html === undefined) return void setTimeout(() => review.isConnected && fill(review), 2000);
  review.replaceChildren(parse(html));
  document.dispatchEvent(new Event("patched"));
  const note = review.querySelector("[name=note]");
  if (!note) return;
  const lines = linesOf(review);
  const { question, comments = [] } = kept(keyOf(review)) ?? {};
  for (const file of review.querySelectorAll(".file")) file.querySelector(LINE)?.setAttribute("tabindex", 0);
  if (question === review.dataset.question) {
    for (const [index, text] of comments) commentOn(lines[index], index).value = text;
  } else if (comments.length) {
    // Their lines may have moved, so they go into the note.
    note.value = joined([note.value.trim(), ...comments.map(([, , whole]) => whole)]);
    note.dispatchEvent(new Event("input", { bubbles: true }));
  }
  save(review);
}

async function decide(review, form, choice) {
  let note = noteOf(review);
  const say = (text) => [element("p", {}, text)];
  const canRevise = Boolean(form.querySelector("[value=revise]"));
  if (choice === "revise" && !note) {
    form.elements.note.focus();
    throw new Error("Say what should change: write a note, or comment on a line.");
  } else if (choice === "decline") {
    const unsent = canRevise && note ? " Your note and comments are not sent; Request changes sends them." : "";
    const content = say(`The run does not continue with this work. Its files stay as they are.${unsent}`);
    if (!(await confirm("Decline this work?", content, "Decline", "danger"))) return;
    if (canRevise) note = ""; // A denial with a note would send the task back to work.
  } else if (choice === "approve" && commentsIn(review).length) {
    const content = say("The work continues as it is. Your comments are logged, but no task acts on them.");
    if (!(await confirm("Approve without the changes?", content, "Approve"))) return;
  }
  await post(`/inbox/${encodeURIComponent(review.dataset.question)}`, { decision: choice === "approve" ? choice : "deny", note: note || undefined });
  for (const key of [keyOf(review), form.dataset.draft]) keep(key, undefined);
}

document.addEventListener("submit", (event) => {
  const [form, review] = [event.target, event.target.closest(".review")];
  if (!review) return;
  event.preventDefault();
  busy(form, () => decide(review, form, event.submitter.value));
});

document.addEventListener("click", ({ target }) => {
  const line = target.closest(`.commentable ${LINE}`);
  // A drag that selects code ends in a click too.
  if (line && getSelection().isCollapsed) commentOn(line).focus();
  if (target.matches(".comment button")) leave(target.parentElement, true);
});

document.addEventListener("input", ({ target }) => isComment(target.parentElement) && save(target.closest(".review")));

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Escape" && isComment(target.parentElement)) leave(target.parentElement, false);
  if (!target.matches(`.commentable ${LINE}`)) return;
  const lines = linesOf(target.closest(".review")).filter((line) => line.closest(".file").open);
  const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -20, PageDown: 20 }[key];
  if (key === "Enter") commentOn(target).focus();
  else if (step) focusOn(lines[Math.max(0, Math.min(lines.indexOf(target) + step, lines.length - 1))]);
  else return;
  event.preventDefault();
});

// An inbox may hold hundreds of reviews, so each is fetched only when it comes near the view.
const nearing = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      nearing.unobserve(target);
      fill(target);
    }
  },
  { rootMargin: "600px" },
);

function fillAll() {
  for (const review of document.querySelectorAll(".review")) {
    if (!watched.has(review)) nearing.observe(review);
    watched.add(review);
  }
}

document.addEventListener("patched", fillAll);
fillAll();
