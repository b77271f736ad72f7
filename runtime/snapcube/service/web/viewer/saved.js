// The output folder's contents: sizes, downloads and replay.

import { useSavedClasses } from "./classes.js";
import { replay } from "./frames.js";
import { request } from "./link.js";
import { $, counted, element, sentence, short, write } from "./page.js";
import { set, state, watchValue } from "./state.js";

const REFRESH_MS = 2000;
const PAGE = 50;
const TITLES = { snapshots: "Snapshot", recordings: "Recording", cubes: "Cubes", logs: "Log", classes: "Classes" };
const UNITS = ["bytes", "kB", "MB", "GB", "TB"];

function size(bytes) {
  const power = Math.floor(Math.log10(Math.max(Number(short(bytes)), 1)) / 3);
  return `${short(bytes / 1000 ** power)} ${UNITS[power]}`;
}

function notes(item, items) {
  const next = items.find(({ kind, continues }) => kind === item.kind && continues === item.name);
  return [
    item.continues && `split from ${item.continues}, because ${item.split_because}`,
    next && `it goes on in ${next.name}`,
    item.problem,
  ].filter(Boolean);
}

function entry(item, items) {
  const { kind, name, frames, problem, url } = item;
  const button = (label, onclick) => element("button", { className: "quiet", ariaLabel: `${label} ${name}`, onclick }, label);
  const show = () => {
    replay(state.saved.items.find((each) => each.url === url));
    $("stage").scrollIntoView({ block: "nearest" });
  };
  return element("li", {},
    element("div", { className: "grow" },
      element("b", {}, TITLES[kind]), ` ${name}`,
      element("p", { className: "dim amount" }),
      ...notes(item, items).map((note) => element("p", { className: "warning" }, sentence(note)))),
    frames && !problem ? button(kind === "recordings" ? "Replay" : "Open", show) : "",
    kind === "classes" ? button("Use", () => useSavedClasses(name)) : "",
    element("a", { href: url, download: "", ariaLabel: `Download ${name}` }, "Download"));
}

let isAsking = false;
async function list() {
  if (state.panel !== "saved" || document.hidden || isAsking) return;
  isAsking = true;
  set({ saved: await request(`saved?count=${state.savedCount}`).catch(() => state.saved) });
  isAsking = false;
}

$("more-saved").onclick = () => set({ savedCount: state.savedCount + PAGE });
watchValue(({ panel, savedCount, busy }) => [panel, savedCount, busy], list);
setInterval(list, REFRESH_MS);

// A recording grows while it is listed. Only its size is written again, so its buttons stay put.
const steady = ({ kind, name, url, continues, split_because, problem, frames }) =>
  ({ kind, name, url, continues, split_because, problem, frames: frames > 0 });
const items = () => state.saved?.items ?? [];
watchValue(() => items().map(steady), (all) => $("saved").replaceChildren(...all.map((item) => entry(item, all))));
watchValue(({ saved }) => saved, (saved) => {
  $("saved").querySelectorAll(".amount").forEach((amount, i) => {
    const { kind, bytes, frames } = items()[i];
    amount.textContent = kind === "recordings" ? `${counted(frames, "frame")} · ${size(bytes)}` : size(bytes);
  });
  $("more-saved").hidden = !(saved?.total > items().length);
  write("nothing-saved", saved?.total === 0 ? "Nothing is saved yet. Press Snapshot or Record." : "");
});
