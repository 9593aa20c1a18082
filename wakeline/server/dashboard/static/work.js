// Undo, Redo, Merge and Discard. Each shows the result of a dry run, and acts only once that is confirmed.
import { busy, confirm, counted, element, post, toast } from "./ui.js";

const VERBS = { added: "create", modified: "change", deleted: "remove" };
const MOST_LISTED = 200;

const say = (text, className = "") => element("p", { className }, text);

function listed(heading, rows, className) {
  const more = rows.length > MOST_LISTED ? [`and ${rows.length - MOST_LISTED} more`] : [];
  const items = [...rows.slice(0, MOST_LISTED), ...more].map((row) => element("li", {}, row));
  return rows.length ? [say(heading, className), element("ul", {}, ...items)] : [];
}

function discarding({ worktree, unsaved, branch, tip, commits }) {
  const gone = [worktree && `the worktree ${worktree}`, branch && `the branch ${branch}, with ${counted(commits, "commit")}`];
  const content = [
    ...listed("This removes:", gone.filter(Boolean)),
    unsaved && say(`The worktree holds work that no branch has: ${unsaved}.`, "notice"),
    say("Your checkout and the log stay as they are."),
    commits && say(`To get the commits back: git branch ${branch} ${tip.slice(0, 12)}`, "hint"),
  ];
  return { title: "Discard this work?", content, button: "Discard", isDangerous: true };
}

function restoring({ action, workspace, files, conflicts, turns, commits, finished, interrupted, not_restored, warnings }) {
  const isMerge = action === "merge";
  const name = action[0].toUpperCase() + action.slice(1);
  const undone = turns.length ? `the changes of turn ${turns.join(", ")}` : "the merge";
  const what = { undo: undone, redo: "what was undone", merge: "into your checkout" }[action];
  const remedy = isMerge
    ? "These files conflict with other changes in your checkout. Take those back, and merge again:"
    : "These files were edited since, and those edits would be lost:";
  if (isMerge && conflicts.length) return { title: "Nothing can be merged", content: listed(remedy, conflicts, "notice bad") };
  if (isMerge && !files.length && !not_restored.length) return { title: "There is nothing new to merge", content: [] };
  const rows = files.map((file) => `${VERBS[file.status]} ${file.path}${file.certain ? "" : " (it may hold an edit of yours)"}`);
  const content = [
    ...warnings.map((warning) => say(`Warning: ${warning}`, "notice bad")),
    finished && say(`This finishes the ${action} that was interrupted.`, "notice"),
    interrupted && say("The session was killed during a call, so edits of yours may be among these.", "notice"),
    ...listed(remedy, conflicts, "notice bad"),
    ...listed(`In ${workspace}, this will:`, rows),
    ...listed("No snapshot holds these files, so they stay as they are:", not_restored, "notice"),
    ...listed("Your branch is not moved, so it keeps these commits:", commits, "notice"),
    say(`${isMerge ? "Nothing is committed. " : ""}${action === "undo" ? "Redo" : "Undo"} reverses this.`, "hint"),
  ];
  const force = conflicts.length > 0;
  return { title: `${name} ${what}?`, content, button: force ? `Overwrite and ${action}` : name, isDangerous: force || warnings.length > 0, force };
}

async function act(route, action) {
  const preview = () => post(route, { dry_run: true });
  let planned = await preview();
  let asked;
  for (let shown; JSON.stringify(shown) !== JSON.stringify(planned); planned = await preview()) {
    // If the session or the files changed while the dialog was open, it is shown again.
    shown = planned;
    asked = action === "discard" ? discarding(shown) : restoring(shown);
    if (!(await confirm(asked.title, asked.content, asked.button, asked.isDangerous ? "danger" : "primary"))) return;
  }
  const done = await post(route, asked.force ? { force: true } : {});
  if (!done.applied) throw new Error(`Nothing was changed, because of conflicts in ${done.conflicts.join(", ")}.`);
  if (action === "discard") return toast("Discarded.");
  const exceptions = [
    ...listed("These files were edited meanwhile, so they were left as they are:", done.skipped),
    ...listed("Files that were too large for a snapshot are now here:", done.moved_aside),
  ];
  toast(`${{ undo: "Undid", redo: "Redid", merge: "Merged" }[done.action]} the changes to ${counted(done.files.length, "file")}.`);
  if (exceptions.length) await confirm("Done, with exceptions", exceptions);
}

document.addEventListener("click", ({ target }) => {
  const { work } = target.dataset;
  const bar = target.closest("[data-route]");
  if (work) busy(bar, () => act(`${bar.dataset.route}/${work}`, work));
});
