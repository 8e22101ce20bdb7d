// Starts the page, and holds the one thing that views share: which input they show.

const report = JSON.parse(find("#data").textContent);
let current;
let siteTable;

function selectProfile(profile) {
  if (profile === current) return;
  const previous = current;
  current = profile;
  for (const button of document.querySelectorAll("[data-profile]")) {
    button.ariaPressed = report.profiles[button.dataset.profile] === profile;
  }
  for (const note of document.querySelectorAll(".scope")) note.textContent = profile.scope;
  for (const note of document.querySelectorAll(".waiting")) note.textContent = profile.waiting;
  if (previous) carryOver(previous, profile);
  siteTable = showSites(profile);
  const views = [showLayers, showBreakdown, showFlame, showSource, showCalls, showIntensity];
  for (const show of views) show(profile);
}

/** A kernel has another id where its implementation changed, so the reader follows its match. */
function carryOver(from, to) {
  const match = (id) => matchesOf(from, id).find(({ profile }) => profile === to)?.site.id ?? id;
  const { opened } = tablePlaces.get(find("#site-table"));
  for (const id of [...opened]) opened.add(match(id));
  for (const field of [find("#site-table input"), find("#calls select")])
    field.dataset.kept = field.value = match(field.value);
}

/** Returns a site in each input that has it or its match, as {profile, site}. */
function matchesOf(profile, id) {
  const wanted = report.profiles.map((other) => new Set(isPeer(other, profile) ? [id] : []));
  // One candidate's match in another is found by way of the baseline.
  for (const side of [1, 0]) {
    for (const { baseline, candidate, rows } of report.comparisons.filter((c) => c.of_sites)) {
      const [from, to] = side ? [candidate, baseline] : [baseline, candidate];
      const row = rows.find(({ ids }) => ids[side].some((known) => wanted[from].has(known)));
      row?.ids[1 - side].forEach((match) => wanted[to].add(match));
    }
  }
  return report.profiles.flatMap((other, index) => {
    const found = other.sites.filter((site) => wanted[index].has(site.id));
    const site = found.find((site) => site.id === id) ?? found[0];
    return site ? [{ profile: other, site }] : [];
  });
}

/** Peers measure the same thing, so they can share a chart. */
const isPeer = (a, b) => a.peer_group === b.peer_group;

/** Opens a kernel or function in the table, of `preferred` if that input has it. */
function openSite(id, preferred = current) {
  const has = (profile) => profile.sites.some((site) => site.id === id);
  selectProfile([preferred, ...report.profiles].find(has) ?? preferred);
  siteTable.open(id);
}

followTheme();
for (const box of document.querySelectorAll(".command.code"))
  box.prepend(copyButton(box.textContent, "the code"));
for (const button of document.querySelectorAll("[data-profile]")) {
  button.onclick = () => {
    // The views above change in height, and the button must stay under the pointer.
    const before = button.getBoundingClientRect().top;
    selectProfile(report.profiles[button.dataset.profile]);
    scrollBy(0, button.getBoundingClientRect().top - before);
  };
}
for (const button of document.querySelectorAll("[data-site]")) {
  button.onclick = () =>
    openSite(button.dataset.site, report.profiles[button.closest("[data-of]")?.dataset.of]);
}
if (offer("difference", report.comparisons.length)) showDifference();
showTuning();
showDevices();
showSteps();
// A filter such as --op can leave an input with nothing to show.
const byPreference = [report.profiles[report.first], ...report.profiles];
if (report.profiles.length)
  selectProfile(byPreference.find(({ sites }) => sites.length) ?? byPreference[0]);
