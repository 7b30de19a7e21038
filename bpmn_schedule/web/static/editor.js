// Shows the fields that apply, and asks the server for the preview and for the other half of the HOPEX editor.
const form = document.getElementById("editor");
const { source, xml } = form.elements;
const part = (id) => document.getElementById(id);
let edits = 0;
let timer;

function holds(condition) {
  const [name, values] = condition.split("=");
  // A document can have a fixed start and a relative end.
  if (condition === "shown-mode=absolute" && form.elements.mixed.value) return true;
  return values.split(" ").includes(form.elements[name].value);
}

function showWhatApplies() {
  const mode = form.elements.mode.value;
  if (mode !== "read-only") form.elements["shown-mode"].value = mode;
  // Not disabled, which would keep the fields' values from the server.
  part("hopex-fields").inert = xml.readOnly = mode === "read-only";
  for (const element of form.querySelectorAll("[data-when]")) {
    element.hidden = !element.dataset.when.split(";").every(holds);
  }
}

async function ask() {
  const response = await fetch(form.dataset.preview, { method: "POST", body: new URLSearchParams(new FormData(form)) });
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

async function refresh() {
  const asked = edits;
  const answer = await ask().catch(() => null);
  if (asked !== edits) return;
  const preview = answer?.getElementById("preview");
  if (!preview) {
    part("preview").textContent = "No preview: the server cannot be reached, or you are signed out.";
    return;
  }
  part("preview").replaceChildren(...preview.childNodes);
  if (!preview.hasAttribute("data-synchronised") || form.elements.kind.value !== "hopex") return;
  if (source.value !== "xml") {
    xml.value = answer.getElementById("xml").value;
  } else {
    const mode = form.elements.mode.value;
    copyValues(answer);
    if (mode === "read-only") form.elements.mode.value = mode;
    showWhatApplies();
  }
}

// Values are copied rather than fields replaced, so that the focus stays where it is.
function copyValues(answer) {
  const controls = "#hopex-mode input, #hopex-fields :is(input, select)";
  const fresh = answer.querySelectorAll(controls);
  form.querySelectorAll(controls).forEach((control, index) => {
    if (control.matches("[type=radio], [type=checkbox]")) control.checked = fresh[index].checked;
    else control.value = fresh[index].value;
  });
}

form.addEventListener("input", ({ target }) => {
  edits += 1;
  clearTimeout(timer);
  if (target === xml) source.value = "xml";
  else if (target.closest("#hopex-fields") || (target.name === "mode" && target.value !== "read-only")) source.value = "form";
  else if (target.name === "kind" && !xml.value) source.value = "form";
  showWhatApplies();
  timer = setTimeout(refresh, 150);
});

showWhatApplies();
