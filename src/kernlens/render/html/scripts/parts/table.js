// A table that sorts, filters, sums, and opens a row for more.

const PAGE_ROWS = 12;
// By table: what the reader chose, which outlasts a switch to another input.
const tablePlaces = new Map();

/**
 * A column is {title, kind, value(row), write(value, row)}, where `kind` is its class. It sorts by
 * `rank(value)` if it has that, and has a sum if it `adds`. A row has a `key`, and `text` for the
 * filter to search; if it is `last`, the opening column does not rank it. Returns `open(key)`, and
 * `narrow(title, accepts)` for a filter from elsewhere.
 */
function dataTable(root, { rows, columns, noun, sortBy, more }) {
  if (!tablePlaces.has(root))
    tablePlaces.set(root, { opened: new Set(), limit: PAGE_ROWS, descending: true });
  const place = tablePlaces.get(root);
  const [input, table, chip] = ["input", "table", ".chip"].map((s) => find(s, root));
  const [body, foot] = [make("tbody"), make("tfoot")];
  const sorted = () => columns.find(({ title }) => title === place.sortBy) ?? columns[sortBy];
  let accepts = null;

  const headers = columns.map((column) => {
    const onclick = () => {
      place.descending = column === sorted() ? !place.descending : column.kind !== "name";
      place.sortBy = column.title;
      update();
    };
    const button = make("button", { onclick, title: column.help }, column.title);
    return make(`th.${column.kind}`, { scope: "col" }, button);
  });

  function order({ value, rank = (same) => same }) {
    return (a, b) => {
      const [x, y] = [value(a), value(b)];
      if (x == null || y == null) return (x == null) - (y == null);
      const rising =
        typeof x === "string" ? x.localeCompare(y, "en", { numeric: true }) : rank(x) - rank(y);
      return place.descending ? -rising : rising;
    };
  }

  function lines(row) {
    const { opened } = place;
    const [name, ...cells] = columns.map((column) => column.write(column.value(row), row));
    const opener = make("button.opener", { "aria-expanded": opened.has(row.key) }, name);
    const figures = cells.map((cell, index) => make(`td.${columns[index + 1].kind}`, {}, cell));
    const line = make("tr.row", {}, make("td.name", {}, opener), figures);
    const details = () => make("tr.more", {}, make("td", {}, more(row)));
    opener.onclick = () => {
      const wasOpen = line.nextSibling?.matches(".more") ?? false;
      opened[wasOpen ? "delete" : "add"](row.key);
      if (wasOpen) line.nextSibling.remove();
      else line.after(details());
      opener.setAttribute("aria-expanded", !wasOpen);
      fit();
    };
    return [line, opened.has(row.key) && details()];
  }

  function sums(found) {
    const cell = ({ kind, adds, value, write }) =>
      make(`td.${kind}`, {}, adds && write(sum(found.map(value))));
    const title = `Sum of ${format.counted(found.length, noun)}`;
    return make("tr", {}, make("td.name", {}, title), columns.slice(1).map(cell));
  }

  /** Gives up the spare columns, then other minor ones, until the table fits. An open row has them. */
  function fit() {
    const spare = columns.filter(({ spare }) => spare);
    const minor = columns.filter(({ kind, spare }) => kind.includes("minor") && !spare).reverse();
    for (const dropped of [
      [],
      spare,
      ...minor.map((_, at) => [...spare, ...minor.slice(0, at + 1)]),
    ]) {
      for (const line of table.rows) {
        if (line.matches(".more")) line.cells[0].colSpan = columns.length - dropped.length;
        else columns.forEach((column, at) => (line.cells[at].hidden = dropped.includes(column)));
      }
      table.classList.toggle("reduced", dropped.length > 0);
      if (table.offsetWidth <= table.parentNode.clientWidth) break;
    }
  }

  function update() {
    const words = input.value.toLowerCase().split(/\s+/);
    const matches = (row) =>
      words.every((word) => `${row.key} ${row.text}`.toLowerCase().includes(word));
    const found = rows.filter((row) => matches(row) && (accepts?.(row) ?? true));
    found.sort(order(sorted()));
    if (sorted() === columns[sortBy]) found.sort((a, b) => Boolean(a.last) - Boolean(b.last));
    const direction = place.descending ? "descending" : "ascending";
    headers.forEach(
      (header, at) => (header.ariaSort = columns[at] === sorted() ? direction : null),
    );
    fill(body, found.slice(0, place.limit).map(lines));
    fill(foot, found.length > 1 && sums(found));
    const shown = found.length > place.limit ? `${format.count(place.limit)} of ` : "";
    find("output", root).value =
      shown + format.counted(found.length, noun) + (input.value ? " found" : "");
    find(".show-more", root).hidden = found.length <= place.limit;
    fit();
  }

  function narrow(title, test) {
    accepts = test;
    fill(chip, title, make("span", { "aria-hidden": true }, " ×")).hidden = !test;
    chip.ariaLabel = `Only ${title}. Show all`;
    update();
  }

  function open(key) {
    input.value = key;
    place.opened.add(key);
    narrow();
    root.scrollIntoView();
    find(".opener", body)?.focus({ preventScroll: true });
  }

  fill(table, make("thead", {}, make("tr", {}, headers)), body, foot);
  input.oninput = update;
  chip.onclick = () => narrow();
  find(".show-more", root).onclick = () => {
    const firstNew = place.limit;
    place.limit *= 4;
    update();
    body.querySelectorAll(".opener")[firstNew].focus();
  };
  narrow();
  // The filter may be left from another input, such as an id that this one doesn't have.
  if (!body.rows.length) {
    input.value = "";
    update();
  }
  drawToFit(root, fit);
  return { open, narrow };
}

const nameColumn = (title) => ({
  title,
  kind: "name",
  value: (row) => `${row.name} ${row.about}`,
  write: (_, row) => [
    make(
      "span.title",
      {},
      make("b", {}, breakable(row.name)),
      " ",
      row.id && make("span.id", {}, row.id),
      " ",
      row.how && make("span.how", {}, breakable(row.how)),
    ),
    row.about && make("span.about", {}, breakable(row.about)),
  ],
});

const factList = (facts) =>
  make(
    "dl",
    {},
    facts.map(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]),
  );
