// Debezium's JSON: each message tells of one row's insert, update or delete.
import { show } from "../base/show.ts";
import { isObject } from "../schema/convert.ts";
import type { Upsert } from "../schema/keyed-change.ts";
import type { Change, Column, Row } from "../schema/types.ts";
import {
  bySchema,
  byType,
  type FieldSchema,
  fieldsByType,
  isUnavailable,
  keyIn,
  Undecodable,
} from "./debezium-values.ts";
import { jsonRows, problemOfMisfit } from "./declared-rows.ts";
import type { Problem } from "./errors.ts";

/** `isLoss` marks a change that cannot be applied. To leave it out would leave the table wrong, so it always fails. */
export type Refusal = Problem & { isLoss?: boolean };

/** `exact` gives the message again, with its numbers as they are written. */
export type ChangesOf<Of = Change> = (message: unknown, exact: () => unknown) => Of[] | Refusal;

/** The row before or after a change, as the message has it. */
interface Image {
  record: Row;
  exact(): Row;
  schema: FieldSchema | undefined;
}

interface Event {
  op: "c" | "r" | "u" | "d" | "t";
  before: Image | undefined;
  after: Image | undefined;
  /** Debezium's name for the kind of database. */
  connector: unknown;
}

const FULL_ROWS =
  "have the database log whole rows: in PostgreSQL, ALTER TABLE … REPLICA IDENTITY FULL; in MySQL, binlog_row_image = FULL.";
const KEY_OR_FULL_ROWS = `Declare the table's PRIMARY KEY, or ${FULL_ROWS}`;
const MOST_READERS = 1_000;

/** For a table without a key, whose deletes must equal their inserts. */
export function debeziumChanges(columns: readonly Column[], nullsMisfits: boolean, defaults?: unknown[]): ChangesOf {
  const rowOf = imageReader(columns, nullsMisfits, defaults);
  return events(({ op, before, after, connector }) => {
    if (op === "t")
      return loss("is a TRUNCATE, which does not tell the rows that it deletes", "Declare the table's PRIMARY KEY.");
    const changes: Change[] = [];
    if (op === "u" || op === "d") {
      if (!before || unavailableIn(before, columns).length > 0 || (after && lacksFields(before.record, after.record)))
        return loss('has no whole "before" row', KEY_OR_FULL_ROWS);
      if (op === "d" && connector === "postgresql" && looksLikeKeyAlone(before.record))
        return loss("is a delete that may tell no more than its row's key", "Declare the table's PRIMARY KEY.");
      changes.push({ kind: "delete", row: rowOf(before) });
    }
    if (!after) return changes;
    const kept = unavailableIn(after, columns);
    if (kept.length > 0 && op !== "u") return unknownValue(kept);
    const row = rowOf(kept.length > 0 ? filledIn(after, kept, before) : after);
    return [...changes, { kind: "insert", row }];
  });
}

/** For a table that keeps its rows by `key`. Of the row before a change it needs that alone, and only for a delete. */
export function debeziumUpserts(
  columns: readonly Column[],
  key: string[],
  defaults: unknown[] = [],
): ChangesOf<Upsert> {
  const readerOf = (wanted: (name: string) => boolean): ((image: Image) => Row) => {
    const own = [...columns.keys()].filter((at) => wanted(columns[at].name));
    return imageReader(
      own.map((at) => columns[at]),
      false,
      own.map((at) => defaults[at]),
    );
  };
  const [rowOf, keyOf] = [readerOf(() => true), readerOf((name) => key.includes(name))];
  const inMessages = key.filter((name) => defaults[columns.findIndex((column) => column.name === name)] === undefined);
  // A query's result may have NULL in its key. From a database, null stands for a value that the log lacks.
  const hasKey = ({ record }: Image, connector: unknown): boolean =>
    inMessages.every((name) => {
      const own = keyIn(record, name);
      return own !== undefined && (record[own] !== null || connector === undefined);
    });
  const keyText = (row: Row): string => JSON.stringify(key.map((name) => row[name]));
  const patchReaders = new Map<string, (image: Image) => Row>();

  return events<Upsert>(({ op, before, after, connector }) => {
    if (op === "t") return [{ kind: "clear" }];
    const old = (op === "u" || op === "d") && before && hasKey(before, connector) ? keyOf(before) : undefined;
    if (!after) {
      if (old) return [{ kind: "delete", row: old }];
      return loss(`is a delete without ${key.join(" and ")}`, `Declare the key that the database has, or ${FULL_ROWS}`);
    }
    if (!hasKey(after, connector))
      return loss(`has no value for the key ${key.join(" and ")}`, "Declare the key that the database has.");
    const kept = unavailableIn(after, columns);
    const moves = old !== undefined && keyText(old) !== keyText(keyOf(after));
    if (kept.length === 0) {
      const insert: Upsert = { kind: "insert", row: rowOf(after) };
      return moves ? [{ kind: "delete", row: old }, insert] : [insert];
    }
    if (op !== "u" || moves || kept.some((name) => key.includes(name))) return unknownValue(kept);
    if (patchReaders.size > MOST_READERS) patchReaders.clear();
    const id = JSON.stringify(kept);
    const read = patchReaders.get(id) ?? readerOf((name) => !kept.includes(name));
    patchReaders.set(id, read);
    return [{ kind: "patch", row: read(after), kept }];
  });
}

/** The delete that a tombstone stands for, given the key of its message. */
export function deleteOfKey(key: unknown): unknown {
  if (!isObject(key) || !("schema" in key && "payload" in key)) return { op: "d", before: key };
  return {
    schema: { fields: [{ ...(key.schema as object), field: "before" }] },
    payload: { op: "d", before: key.payload },
  };
}

/** A message may have Kafka Connect's envelope of `schema` and `payload`, or not. */
function events<Of>(changesOf: (event: Event) => Of[] | Refusal): ChangesOf<Of> {
  return (message, exact) => {
    const wrapped = isObject(message) && "payload" in message && !("op" in message);
    const payloadOf = (whole: unknown): Row => (wrapped ? (whole as Row).payload : whole) as Row;
    const payload = payloadOf(message);
    // A tombstone follows a delete, so that Kafka can compact the key away.
    if (payload === null) return [];
    const op = isObject(payload) ? payload.op : undefined;
    if (op === "m") return [];
    if (op !== "c" && op !== "r" && op !== "u" && op !== "d" && op !== "t") {
      const fix = "For plain rows, use the format 'json'.";
      return { cause: 'has no "op" of Debezium\'s', excerpt: show(message), fix };
    }
    const imageOf = (side: "before" | "after"): Image | undefined => {
      const record = payload[side];
      if (!isObject(record)) return undefined;
      const schema = wrapped ? schemaOf((message as Row).schema, side) : undefined;
      return { record, exact: () => payloadOf(exact())[side] as Row, schema };
    };
    const after = op === "d" || op === "t" ? undefined : imageOf("after");
    if (!after && op !== "d" && op !== "t") return { cause: 'has no "after" row', excerpt: "" };
    try {
      return changesOf({ op, before: imageOf("before"), after, connector: (payload.source as Row | null)?.connector });
    } catch (error) {
      return { ...problemOfMisfit(error), isLoss: error instanceof Undecodable };
    }
  };
}

function schemaOf(envelope: unknown, side: string): FieldSchema | undefined {
  const sides = (envelope as FieldSchema | null)?.fields;
  const schema = Array.isArray(sides) ? sides.find((entry) => entry?.field === side) : undefined;
  return Array.isArray(schema?.fields) ? { fields: schema.fields } : undefined;
}

/** It leaves the image as it is, and throws a `Misfit`. */
function imageReader(columns: readonly Column[], nullsMisfits: boolean, defaults?: unknown[]): (image: Image) => Row {
  const rowOf = jsonRows(columns, nullsMisfits, defaults);
  const byTypes = fieldsByType(columns.map(({ name, logicalType }) => [name, byType(logicalType, name)]));
  return ({ record, exact, schema }) => {
    const decoded = (given: Row): Row => (schema ? bySchema(given, schema) : byTypes(given, exact)) as Row;
    let exactRecord: Row | undefined;
    return rowOf(decoded(record), () => {
      exactRecord ??= decoded(exact());
      return exactRecord;
    });
  };
}

/** The names of the columns whose values the image leaves out. */
function unavailableIn({ record }: Image, columns: readonly Column[]): string[] {
  if (!Object.values(record).some(isUnavailable)) return [];
  return columns.map(({ name }) => name).filter((name) => isUnavailable(record[keyIn(record, name) ?? name]));
}

/** The image with the values that it leaves out, taken from the one before it. */
function filledIn(after: Image, names: string[], before: Image | undefined): Image {
  const keys = names.map((name) => keyIn(after.record, name) as string);
  const filled = (record: Row, old: Row = {}): Row => ({
    ...record,
    ...Object.fromEntries(keys.map((key) => [key, old[key]])),
  });
  return {
    ...after,
    record: filled(after.record, before?.record),
    exact: () => filled(after.exact(), before?.exact()),
  };
}

function lacksFields(before: Row, after: Row): boolean {
  return Object.keys(after).some((name) => after[name] !== null && !Object.hasOwn(before, name));
}

/** Under the default replica identity, a delete has null for all but the key, or zero where a column is NOT NULL. */
function looksLikeKeyAlone(before: Row): boolean {
  const values = Object.values(before);
  const isBlank = (value: unknown): boolean => !value || value === "AA==" || value === "1970-01-01T00:00:00.000000Z";
  return values.length > 1 && values.filter((value) => !isBlank(value)).length <= 1;
}

function unknownValue(names: string[]): Refusal {
  const cause = `gives a row a new key, but not its large value in ${names.join(" and ")}`;
  return loss(cause, `Leave that column out of the table, or take a new snapshot and ${FULL_ROWS}`);
}

function loss(cause: string, fix: string): Refusal {
  return { cause, excerpt: "", fix, isLoss: true };
}

/** An update goes out as a delete and an insert, as Flink writes it. `row` is JSON. */
export function debeziumMessage(kind: Change["kind"], row: string): string {
  return kind === "insert" ? `{"before":null,"after":${row},"op":"c"}` : `{"before":${row},"after":null,"op":"d"}`;
}
