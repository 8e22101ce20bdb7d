// A table that sorts, filters, and opens a row for more.

const PAGE_ROWS = 12;

/**
 * A column is {title, value(row), cell(row), kind}: `value` sorts, and `kind` is its class.
 * A row has `id` and `text`, which the filter searches. Returns a function that opens one id.
 */
function dataTable(root, { rows, columns, noun, sortBy, more }) {
  const opened = new Set();
  const input = find("input", root);
  const body = make("tbody");
  let limit = PAGE_ROWS;
  let descending = true;

  const headers = columns.map((column, index) => {
    const onclick = () => {
      descending = index === sortBy ? !descending : column.kind !== "name";
      sortBy = index;
      update();
    };
    const button = make("button", { onclick, title: column.help }, column.title);
    return make(`th.${column.kind}`, { scope: "col" }, button);
  });

  function order(a, b) {
    const [x, y] = [a, b].map(columns[sortBy].value);
    if (x == null || y == null) return (x == null) - (y == null);
    const rising = typeof x === "string" ? x.localeCompare(y, "en", { numeric: true }) : x - y;
    return descending ? -rising : rising;
  }

  function lines(row) {
    const [first, ...others] = columns;
    const opener = make("button.opener", {}, first.cell(row));
    const cells = others.map((column) => make(`td.${column.kind}`, {}, column.cell(row)));
    const line = make("tr.row", {}, make("td.name", {}, opener), cells);
    const details = () => make("tr.more", {}, make("td", { colspan: columns.length }, more(row)));
    opener.setAttribute("aria-expanded", opened.has(row));
    opener.onclick = () => {
      if (opened.delete(row)) line.nextSibling.remove();
      else if (opened.add(row)) line.after(details());
      opener.setAttribute("aria-expanded", opened.has(row));
    };
    return [line, opened.has(row) && details()];
  }

  function update() {
    const words = input.value.toLowerCase().split(/\s+/);
    const matches = (row) =>
      words.every((word) => `${row.id} ${row.text}`.toLowerCase().includes(word));
    const found = rows.filter(matches).sort(order);
    headers.forEach((header, index) => {
      header.ariaSort = index !== sortBy ? null : descending ? "descending" : "ascending";
    });
    fill(body, found.slice(0, limit).map(lines));
    const shown = found.length > limit ? `${format.count(limit)} of ` : "";
    find("output", root).value =
      shown + format.counted(found.length, noun) + (input.value ? " found" : "");
    find(".show-more", root).hidden = found.length <= limit;
  }

  fill(find("table", root), make("thead", {}, make("tr", {}, headers)), body);
  input.oninput = update;
  find(".show-more", root).onclick = () => {
    const firstNew = limit;
    limit *= 4;
    update();
    body.querySelectorAll(".opener")[firstNew].focus();
  };
  update();
  // The filter may be left from another input, such as an id that this one doesn't have.
  if (!body.rows.length) {
    input.value = "";
    update();
  }

  return (id) => {
    input.value = id;
    rows.filter((row) => row.id === id).forEach((row) => opened.add(row));
    update();
    root.closest("section").scrollIntoView();
    find(".opener", body)?.focus({ preventScroll: true });
  };
}

const nameColumn = (title) => ({
  title,
  kind: "name",
  value: (row) => `${row.name} ${row.about}`,
  cell: (row) => [
    make(
      "span.title",
      {},
      make("b", {}, row.name),
      " ",
      row.id && make("span.id", {}, row.id),
      " ",
      row.how && make("span.how", {}, row.how),
    ),
    row.about && make("span.about", {}, row.about),
  ],
});

const factList = (facts) =>
  make(
    "dl",
    {},
    facts.map(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]),
  );
