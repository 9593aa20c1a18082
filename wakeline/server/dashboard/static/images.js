// Attaches images to a message: chosen, pasted or dropped. Each is stored at once, so a draft keeps it.
import { keep, kept, keyOf } from "./drafts.js";
import { element, post, toast } from "./ui.js";

const form = document.querySelector("form:has(.attached)");
const key = form && `images:${keyOf(form)}`;
const LIMIT = 20 * 1024 * 1024;
let images = (form && kept(key)) ?? [];
let uploads = Promise.resolve();

/** Waits for the uploads that are under way. */
export const attachedTo = async (wanted) => (wanted === form ? (await uploads, images) : []);

export const detach = (gone) => gone.length && show(images.filter((image) => !gone.includes(image)));

function show(wanted) {
  images = wanted;
  keep(key, images.length ? images : undefined);
  form.querySelector(".attached").replaceChildren(
    ...images.map((image) => {
      const src = `/ui/image/${image.id.split(":")[1]}`;
      const remove = { type: "button", ariaLabel: `Remove ${image.name}`, onclick: () => detach([image]) };
      return element("li", {}, element("img", { src, alt: image.name }), element("button", remove, "✕"));
    }),
  );
}

function attach(files) {
  for (const file of files) {
    uploads = uploads
      .then(async () => {
        if (file.size > LIMIT) throw new Error(`${file.name} is over the limit of 20 MiB for an image`);
        const image = await post(`/images?${new URLSearchParams({ name: file.name })}`, file);
        show([...images, image]);
      })
      .catch((error) => toast(error.message, true));
  }
}

if (form) {
  const chooser = form.querySelector("[type=file]");
  form.querySelector(".attach").addEventListener("click", () => chooser.click());
  chooser.addEventListener("change", () => {
    attach([...chooser.files]);
    chooser.value = "";
  });
  form.addEventListener("paste", ({ clipboardData }) => {
    // Cells that are copied from a spreadsheet come as text and as a picture, and the text is meant.
    if (!clipboardData.getData("text/plain")) attach([...clipboardData.files]);
  });
  document.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  document.addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    attach([...event.dataTransfer.files]);
  });
  addEventListener("storage", (event) => event.key?.endsWith(key) && !kept(key) && show([]));
  show(images);
}
