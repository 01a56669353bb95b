// Searching and listing cells. The filters are kept in the address, so Back returns to the same list.

import * as api from "./api.js";
import { drawn, fieldsOf, fill, h, latestOnly } from "./dom.js";
import { write } from "./editing.js";
import { button, choices, empty, field, note, row, same, sentence, TYPES } from "./parts.js";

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
      field("Tag", h("input", { name: "tags" })),
      field("Written since", h("input", { name: "since", type: "date" })),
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
    history.replaceState(null, "", `#/memory?${new URLSearchParams(fieldsOf(form))}`);
    clearTimeout(timer);
    timer = setTimeout(load, TYPING_MS);
  }

  async function find() {
    const { query, withdrawn, tags, since, min_layer = 0, min_trust = 0, ...rest } = fieldsOf(form);
    const wanted = { ...rest, tags: tags ? [tags] : [], min_layer: +min_layer, min_trust: +min_trust, limit };
    try {
      const named =
        /^[0-9a-f]{8,64}$/i.test(query?.trim()) && (await api.get(`cells/${query.trim()}`).catch(() => null));
      if (named) return [named];
      if (since) wanted.since = new Date(`${since}T00:00`).toISOString();
      return await (query ? api.post("search", { query, ...wanted }) : api.get("cells", { withdrawn, ...wanted }));
    } catch (error) {
      return error;
    }
  }

  const draw = drawn(results, (cells, narrowed) => {
    if (!cells.length && narrowed) return empty("Nothing found", "Try other words, or fewer filters.");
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
    const against = (cell) =>
      cell.disputes
        .slice(0, 2)
        .map((each) =>
          h("a.against.clamp", { href: `#/review/${each.id}` }, "Against: ", note(each.other.text.slice(0, 300))),
        );
    const more = () => {
      history.replaceState({ limit: (limit += PAGE) }, "");
      return load();
    };
    return [
      h(
        "ul.rows",
        {},
        cells.map((cell) => row(cell, against(cell))),
      ),
      cells.length >= limit && button("Show more", more),
    ];
  });
  const load = latestOnly(find, (found) => {
    fill(problem, found instanceof Error && sentence(found.message));
    if (Array.isArray(found)) draw(found, Object.keys(fieldsOf(form)).length > 0);
  });

  const heading = h(
    "div.heading",
    {},
    h("h1", {}, "Memory"),
    button("Add a cell", () => write(), ".main"),
  );
  const key = (event) => event.key === "/" && (search.focus(), true);
  return { element: h("div.narrow", {}, heading, form, problem, results), load, key };
}
