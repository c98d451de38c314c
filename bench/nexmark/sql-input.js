// Writes the seeded, padded events of an auction site to the files that both engines read.
import { appendFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";

const [ID, TEXT, TIME] = ["BIGINT", "STRING", "TIMESTAMP(3)"];
export const COLUMNS = {
  person: {
    id: ID,
    name: TEXT,
    emailAddress: TEXT,
    creditCard: TEXT,
    city: TEXT,
    state: TEXT,
    dateTime: TIME,
    extra: TEXT,
  },
  auction: {
    id: ID,
    itemName: TEXT,
    description: TEXT,
    initialBid: "BIGINT",
    reserve: "BIGINT",
    dateTime: TIME,
    expires: TIME,
    seller: ID,
    category: ID,
    extra: TEXT,
  },
  bid: { auction: ID, bidder: ID, price: "BIGINT", channel: TEXT, url: TEXT, dateTime: TIME, extra: TEXT },
  side_input: { key: ID, value: TEXT },
};

const START_MS = Date.UTC(2026, 0, 1);
const EVENTS_PER_MS = 10;
const FIRST_ID = 1000;
const SIDE_ROWS = 10_000;
const [OPEN_AUCTIONS, ACTIVE_PEOPLE] = [100, 1000];
/** The hot auction, bidder and seller each change after this many new ids. */
const HOT_SPAN = 100;
/** On average, an auction lasts until `OPEN_AUCTIONS` more have opened. */
const AUCTION_MS = Math.round((OPEN_AUCTIONS * 50) / 3 / EVENTS_PER_MS);
const FLUSH_LINES = 10_000;

/** Fills `folder`, unless it holds this very input already, and gives each table's number of rows. */
export function writeInput(folder, events, format) {
  const manifest = `${folder}/input.json`;
  const kept = existsSync(manifest) ? JSON.parse(readFileSync(manifest, "utf8")) : {};
  if (kept.events === events && kept.format === format) return kept.rows;

  const names = Object.keys(COLUMNS);
  // The manifest shows that the tables' folders are the benchmark's own, and so may be replaced.
  const foreign = existsSync(manifest) ? undefined : names.find((name) => existsSync(`${folder}/${name}`));
  if (foreign) throw new Error(`${folder}/${foreign} was not made by this benchmark. Give KEEP another folder.`);
  mkdirSync(folder, { recursive: true });
  writeFileSync(manifest, "{}");

  const tables = Object.fromEntries(names.map((name) => [name, tableWriter(`${folder}/${name}`, format)]));
  for (const [name, row] of rowsOf(events)) tables[name].add(row);
  const rows = Object.fromEntries(names.map((name) => [name, tables[name].end()]));
  writeFileSync(manifest, JSON.stringify({ events, format, rows }));
  return rows;
}

/** Deals rows to two files in turn, so that each is in order of time. No value needs CSV's quotes. */
function tableWriter(folder, format) {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
  const pending = [[], []];
  let count = 0;
  function flush() {
    for (const [part, lines] of pending.entries())
      appendFileSync(`${folder}/part-${part}.${format}`, lines.splice(0).join(""));
  }
  return {
    add(row) {
      pending[count++ % 2].push(`${format === "json" ? JSON.stringify(row) : Object.values(row).join(",")}\n`);
      if (count % FLUSH_LINES === 0) flush();
    },
    end() {
      flush();
      return count;
    },
  };
}

function seeded(seed) {
  let state = seed;
  function below(limit) {
    state = (state + 0x9e3779b9) | 0;
    let bits = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) % limit;
  }
  const pool = Array.from({ length: 1 << 20 }, () => String.fromCharCode(97 + below(26))).join("");
  function letters(length) {
    const from = below(pool.length - length);
    return pool.slice(from, from + length);
  }
  return { below, letters, pick: (...choices) => choices[below(choices.length)] };
}

/** Of every 50 events, one is a person, three are auctions and 46 are bids. Fields are in the order of `COLUMNS`. */
function* rowsOf(events) {
  const { below, letters, pick } = seeded(1);
  const timeOf = (ms) => new Date(START_MS + ms).toISOString().slice(0, -1).replace("T", " ");
  const price = () => Math.round(100 * 10 ** (below(6_000_000) / 1_000_000));
  const padding = (average) => letters(Math.round(average * (0.8 + below(401) / 1000)));
  const hot = (count) => FIRST_ID + Math.floor((count - 1) / HOT_SPAN) * HOT_SPAN;
  const recent = (count, reach) => FIRST_ID + count - 1 - below(Math.min(count, reach));
  const url = () => `https://www.example.com/${letters(4)}/${letters(4)}/${letters(4)}/item.htm?query=1`;
  const hotChannels = ["Apple", "Google", "Facebook", "Baidu"].map((channel) => ({ channel, url: url() }));
  const channels = Array.from({ length: 10_000 }, (_, at) => ({
    channel: `channel-${at}`,
    url: below(10) > 0 ? `${url()}&channel_id=${below(1e9)}` : url(),
  }));

  let [people, auctions] = [0, 0];
  const person = (ms) => ({
    id: FIRST_ID + people++,
    name: `${letters(5)} ${letters(6)}`,
    emailAddress: `${letters(7)}@example.com`,
    creditCard: Array.from({ length: 4 }, () => 1000 + below(9000)).join(" "),
    city: pick("Phoenix", "Fresno", "Boise", "Portland", "Seattle", "Cheyenne"),
    state: pick("AZ", "CA", "ID", "OR", "WA", "WY"),
    dateTime: timeOf(ms),
    extra: padding(125),
  });
  const auction = (ms, initialBid) => ({
    id: FIRST_ID + auctions++,
    itemName: padding(12),
    description: padding(50),
    initialBid,
    reserve: initialBid + price(),
    dateTime: timeOf(ms),
    expires: timeOf(ms + 1 + below(2 * AUCTION_MS)),
    seller: below(4) > 0 ? hot(people) : recent(people, ACTIVE_PEOPLE),
    category: 10 + below(5),
    extra: padding(382),
  });
  // As in Nexmark, a bid's 100 bytes are its four numbers and its padding. The channel and the URL come on top.
  const bid = (ms) => ({
    auction: below(2) > 0 ? hot(auctions) : recent(auctions, OPEN_AUCTIONS),
    bidder: below(4) > 0 ? hot(people) : recent(people, ACTIVE_PEOPLE),
    price: price(),
    ...(below(2) > 0 ? pick(...hotChannels) : channels[below(channels.length)]),
    dateTime: timeOf(ms),
    extra: padding(68),
  });

  for (let key = 0; key < SIDE_ROWS; key++) yield ["side_input", { key, value: letters(8) }];
  for (let event = 0; event < events; event++) {
    const ms = Math.floor(event / EVENTS_PER_MS);
    if (event % 50 === 0) yield ["person", person(ms)];
    else if (event % 50 <= 3) yield ["auction", auction(ms, price())];
    else yield ["bid", bid(ms)];
  }
}
