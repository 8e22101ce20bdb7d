// Starts the page, and holds the one thing that views share: which input they show.

const report = JSON.parse(find("#data").textContent);
let current;
let openInTable;

function selectProfile(profile) {
  if (profile === current) return;
  current = profile;
  for (const button of document.querySelectorAll("[data-profile]")) {
    button.ariaPressed = report.profiles[button.dataset.profile] === profile;
  }
  showBreakdown(profile);
  openInTable = showSites(profile);
  showCalls(profile);
  showIntensity(profile);
  showFlame(profile);
  showSource(profile);
}

/** Opens a kernel or function in the table, of `preferred` if that input has it. */
function openSite(id, preferred = current) {
  const has = (profile) => profile.sites.some((site) => site.id === id);
  selectProfile([preferred, ...report.profiles].find(has) ?? preferred);
  openInTable(id);
}

for (const button of document.querySelectorAll("[data-profile]")) {
  button.onclick = () => selectProfile(report.profiles[button.dataset.profile]);
}
for (const button of document.querySelectorAll("[data-site]")) {
  button.onclick = () =>
    openSite(button.dataset.site, report.profiles[button.closest("[data-of]")?.dataset.of]);
}
followTheme(redrawCharts);
if (offer("difference", report.comparisons.length)) {
  const choice = find("#difference select");
  choice.onchange = () => showDifference(report.comparisons[choice.selectedIndex]);
  choice.onchange();
}
// A filter such as --op can leave an input with nothing to show.
const byPreference = [report.profiles[report.comparisons[0]?.candidate ?? 0], ...report.profiles];
selectProfile(byPreference.find(({ sites }) => sites.length) ?? byPreference[0]);
