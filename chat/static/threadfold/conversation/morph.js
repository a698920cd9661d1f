// Makes a part of the page like its newer version, but for what the person has opened or typed.
import { Idiomorph } from "../vendor/idiomorph/idiomorph-0.8.0.esm.js";

const edited = new WeakSet();
document.addEventListener("input", ({ target }) => edited.add(target));
document.addEventListener("reset", ({ target }) => {
  for (const field of target.elements) edited.delete(field);
});

// An element with data-keep holds what was loaded into it, until the server gives it another value.
const isKept = (old, fresh) => old.dataset?.keep !== undefined && old.dataset.keep === fresh.dataset?.keep;

const callbacks = {
  beforeNodeMorphed: (old, fresh) => !isKept(old, fresh) && !(edited.has(old) && old.name === fresh.name),
  beforeAttributeUpdated: (name) => name !== "open",
};

export const morph = (old, fresh) => Idiomorph.morph(old, fresh, { callbacks });
