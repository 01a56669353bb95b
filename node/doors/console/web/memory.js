// Searching and listing cells. The filters are kept in the address, so Back returns to the same list.

import * as api from "./api.js";
import { button, showMore } from "./controls.js";
import { drawn, fieldsOf, fill, h, latestOnly } from "./dom.js";
import { write } from "./editing.js";
import {
  against,
  asItStood,
  choices,
  empty,
  field,
  instant,
  listed,
  row,
  same,
  sentence,
  timeField,
  TYPES,
} from "./parts.js";

const PAGE = 50;
const TYPING_MS = 250;

export function memoryPage(address) {
  let limit = history.state?.limit ?? PAGE,
    timer;
  const results = h("section", { "aria-label": "Cells" }),
    problem = h("p.problem", { role: "alert" });
  const search = h("input", {
    type: "search",
    name: "query",
    placeholder: "Search by meaning or keyword",
    "aria-label": "Search",
    autocomplete: "off",
  });
  const filters = h(
    "details",
    {},
    h("summary", {}, "Filters"),
    h(
      "div.fields",
      {},
      field("Namespace", h("input", { name: "namespace" })),
      field("Author", h("input", { name: "author" })),
      field("Type", choices("type", [["", "any"], ...same(TYPES)])),
      field("Tag", h("input", { name: "tags", placeholder: "one, or all of several" })),
      field("Written since", h("input", { name: "since", type: "date" })),
      timeField("As of", "as_of"),
      field(
        "Layer",
        choices("min_layer", [
          ["", "any"],
          ["1", "1 or more"],
          ["2", "2"],
        ]),
      ),
      field(
        "Author's trust",
        choices("min_trust", [
          ["", "any"],
          ["0.4", "0.4 or more"],
          ["0.6", "0.6 or more"],
        ]),
      ),
      field(
        "With no search, list",
        choices("withdrawn", [
          ["", "live cells"],
          ["true", "withdrawn ones too"],
        ]),
      ),
    ),
  );
  const form = h(
    "form.search",
    { role: "search", oninput: changed, onsubmit: (event) => event.preventDefault() },
    search,
    filters,
  );
  for (const [name, value] of new URLSearchParams(address)) {
    if (form.elements.namedItem(name)) form.elements.namedItem(name).value = value;
    filters.open ||= name !== "query";
  }

  function changed() {
    limit = PAGE;
    results.ariaBusy = "true";
    history.replaceState(null, "", `#/memory?${new URLSearchParams(fieldsOf(form))}`);
    clearTimeout(timer);
    timer = setTimeout(load, TYPING_MS);
  }

  async function find() {
    const { query, withdrawn, tags, since, as_of, min_layer = 0, min_trust = 0, ...rest } = fieldsOf(form);
    const wanted = {
      ...rest,
      tags: listed(tags),
      min_layer: +min_layer,
      min_trust: +min_trust,
      as_of: instant(as_of),
      limit,
    };
    try {
      const named =
        !as_of && /^[0-9a-f]{8,64}$/i.test(query ?? "") && (await api.get(`cells/${query}`).catch(() => null));
      if (named) return [named];
      if (since) wanted.since = new Date(`${since}T00:00`).toISOString();
      return await (query ? api.post("search", { query, ...wanted }) : api.get("cells", { withdrawn, ...wanted }));
    } catch (error) {
      return error;
    }
  }

  const draw = drawn(results, (cells, narrowed, asOf) => {
    if (!cells) return null;
    if (!cells.length && narrowed)
      return [asItStood(asOf), empty("Nothing found", "Try other words, or fewer filters.")];
    if (!cells.length) {
      return empty(
        "The memory is empty",
        "Add a cell above, bring in a file with ",
        h("code", {}, "sayso import"),
        ", or connect an editor with ",
        h("code", {}, "sayso mcp-config"),
        ".",
      );
    }
    const opponents = (cell) => cell.disputes.slice(0, 2).map((each) => against(each.id, each.other, each.kind));
    const more = () => {
      history.replaceState({ limit: (limit += PAGE) }, "");
      return load();
    };
    return [
      asItStood(asOf),
      h(
        "ul.rows",
        {},
        cells.map((cell) => row(cell, opponents(cell))),
      ),
      cells.length >= limit && showMore(more),
    ];
  });
  const filled = () => JSON.stringify(fieldsOf(form));
  const load = latestOnly(
    async () => [filled(), await find()],
    ([asked, found]) => {
      if (asked !== filled()) return; // The typing that changed it loads again.
      const failed = found instanceof Error;
      fill(problem, failed && sentence(found.message));
      // A list stays through a failed refresh, but never under another search.
      if (!failed || results.ariaBusy) draw(failed ? null : found, asked !== "{}", fieldsOf(form).as_of);
      results.ariaBusy = null;
    },
  );

  const heading = h(
    "div.heading",
    {},
    h("h1", {}, "Memory"),
    button("Add a cell", () => write(), ".main"),
  );
  const key = (event) => event.key === "/" && (search.focus(), true);
  return { element: h("div.narrow", {}, heading, form, problem, results), load, key };
}
