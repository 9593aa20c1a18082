// Keeps a page up to date. All HTML that is put in here was escaped by the server's templates.
export const byId = (id) => document.getElementById(id);

const sources = new WeakMap(); // an element's HTML as it was sent, before anyone touched it
const clock = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" });
const AGES = [["y", 31536000], ["d", 86400], ["h", 3600], ["min", 60]];
const title = document.title;

export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  for (const time of template.content.querySelectorAll("time:not(.ago)")) {
    const when = new Date(time.dateTime);
    time.textContent = clock.format(when);
    time.title = time.title.replace("UTC", when.toDateString());
  }
  return template.content;
}

/** Each live element takes its namesake's children. One that is unchanged is left alone, with its
 * focus, its selection and whatever was typed in it. So are the unchanged parts of one with an id. */
export function patch(html) {
  for (const fresh of parse(html).querySelectorAll("[data-live]")) {
    const region = byId(fresh.id);
    if (region) adoptChildren(region, fresh);
  }
  showAges();
  document.dispatchEvent(new Event("patched"));
}

function adoptChildren(region, fresh) {
  const old = new Map([...region.children].map((child) => [sources.get(child), child]));
  const wanted = [...fresh.children].map((child) => {
    const source = child.outerHTML;
    const same = old.get(source);
    old.delete(source);
    if (same) return same;
    const earlier = child.id && byId(child.id);
    if (earlier?.parentElement !== region || !earlier.cloneNode().isEqualNode(child.cloneNode())) return remember(child);
    adoptChildren(earlier, child);
    sources.set(earlier, source);
    return earlier;
  });
  const keep = new Set(wanted);
  for (const child of [...region.children]) if (!keep.has(child)) child.remove();
  wanted.forEach((child, place) => {
    if (region.children[place] !== child) region.insertBefore(child, region.children[place] ?? null);
  });
}

function remember(element) {
  sources.set(element, element.outerHTML);
  if (element.id) [...element.children].forEach(remember);
  return element;
}

function showAges() {
  for (const time of document.querySelectorAll("time.ago")) {
    const when = new Date(time.dateTime);
    const seconds = (Date.now() - when) / 1000;
    const [unit, size] = AGES.find(([, size]) => seconds >= size) ?? [];
    const age = unit ? `${Math.floor(seconds / size)} ${unit} ago` : "just now";
    if (time.textContent !== age) time.textContent = age;
    time.title ||= when.toLocaleString();
  }
}

/** The body of a GET, or undefined. It tells the user when the server is out of reach.
 * `held.tag` is the ETag of the body that the caller has, which is then not sent again. */
export async function load(url, held = {}) {
  let response, body;
  try {
    response = await fetch(url, { headers: held.tag ? { "if-none-match": held.tag } : {} });
    body = await response.text();
    if (response.ok) held.tag = response.headers.get("etag");
  } catch {
    response = undefined;
  }
  byId("offline").hidden = Boolean(response) && response.status !== 401;
  byId("offline").textContent = response
    ? "The server has a new token. Open the link that it printed."
    : "The server is out of reach. Trying again…";
  return response?.ok ? body : undefined;
}

/** Repeats `work`: less often if it is slow, and at once after an action. A hidden tab repeats it
 * every `whenHidden` milliseconds, if at all. */
export function poll(work, pause, whenHidden) {
  let timer;
  async function round() {
    clearTimeout(timer);
    if (document.hidden && !whenHidden) return;
    const began = performance.now();
    await work();
    const rest = (document.hidden ? whenHidden : pause) ?? pause;
    clearTimeout(timer);
    timer = setTimeout(round, rest + 5 * Math.min(performance.now() - began, 2000));
  }
  document.addEventListener("visibilitychange", round);
  document.addEventListener("acted", round);
  round();
}

async function countQuestions() {
  const body = await load("/ui/waiting");
  if (body === undefined) return;
  const length = Number(body);
  Object.assign(byId("waiting"), { textContent: length, hidden: !length });
  document.title = length ? `(${length}) ${title}` : title;
}

for (const child of document.querySelectorAll("[data-live] > *")) remember(child);
showAges();
setInterval(showAges, 20000);
poll(countQuestions, 1500, 15000);
