// The class set, which all viewers share: making it, saving it, and each class's area.

import { attempt, command, field, parseNumber } from "./inputs.js";
import { request } from "./link.js";
import { $, counted, element, percent, row, swatch, write } from "./page.js";
import { namedPicks } from "./picks.js";
import { set, state, watch, watchValue } from "./state.js";
import { still } from "./view.js";

const showMap = () => set({ mode: "classes", panel: "classes" });

export const useSavedClasses = (name) => attempt("use-classes", () => request("use-classes", { name }).then(showMap));

command("mark-classes", () => request("classes", { regions: namedPicks("an example of each class"), still: still() }).then(showMap));
command("save-classes", async () => `saved ${(await request("save-classes", {})).file}`);
command("clear-classes", () => request("clear-classes", {}));
field("class-angle", () => state.status?.classes?.max_angle_deg, (text) =>
  request("class-angle", { max_angle_deg: parseNumber(text, "the angle", [0.1, 90], "°") }));

$("load-classes").onclick = () => $("class-table").click();
$("class-table").onchange = () => {
  const [file] = $("class-table").files;
  $("class-table").value = ""; // or the same file could not be chosen again
  if (file) attempt("load-classes", () => request(`class-table?name=${encodeURIComponent(file.name)}`, file).then(showMap));
};

function areas({ picture, status }) {
  if (picture?.mode !== "classes" || !picture.legend) return (status?.classes?.names ?? []).map((name) => ({ name }));
  return picture.legend.map((each) => ({ ...each, pixels: Math.round(each.share * picture.size[0] * picture.size[1]) }));
}

watchValue(areas, (all) => {
  $("areas").replaceChildren(...all.map(({ name, colour, share, pixels }) =>
    (colour ? row(element("span", {}, swatch(`rgb(${colour})`), name), percent(share), pixels) : row(name, "", ""))));
  $("areas").parentElement.hidden = !all.length;
});

watch(({ status, picture }) => {
  const classes = status?.classes;
  for (const id of ["save-classes", "clear-classes", "class-angle"]) $(id).disabled = !classes;
  const elsewhere = picture?.mode === "classes" ? "" : " Choose the Classes map for their areas.";
  write("classes-note", classes
    ? `${counted(classes.names.length, "spectrum", "spectra")} of ${classes.quantity}, shared by all viewers.${elsewhere}`
    : "Drag over an example of each class, and name it below. Picks of one name make one class.");
});
