// Debezium's JSON: each message tells of one row's insert, update or delete.
import { setField } from "../base/set-field.ts";
import { show } from "../base/show.ts";
import { isObject, NumberText } from "../schema/convert.ts";
import type { Change, Column, Row } from "../schema/types.ts";
import { jsonRows, problemOfMisfit } from "./declared-rows.ts";
import type { Problem } from "./errors.ts";

/** A field in Kafka Connect's schema. */
interface FieldSchema {
  field?: string;
  name?: string;
  fields?: FieldSchema[];
  parameters?: { scale?: string };
}

/** `isLoss` marks a change that cannot be applied. To leave it out would leave the table wrong, so it always fails. */
export type ChangesOf = (message: unknown, exact: () => unknown) => Change[] | (Problem & { isLoss?: boolean });

const SIDES: Record<string, ("before" | "after")[]> = {
  c: ["after"],
  r: ["after"],
  u: ["before", "after"],
  d: ["before"],
};
const FULL_ROWS =
  "Have the database log whole rows: in PostgreSQL, ALTER TABLE … REPLICA IDENTITY FULL; in MySQL, binlog_row_image = FULL.";
/** What Debezium puts for a large value that PostgreSQL left out of its log. */
const UNAVAILABLE = "__debezium_unavailable_value";
const DAY_NANOS = 86_400_000_000_000n;

/** Nanoseconds in the unit of each of the types that count time, and the part of a timestamp's text that they stand for. */
const TIME_TYPES: Record<string, [nanos: bigint, part: "date" | "time" | "both"]> = {
  Date: [DAY_NANOS, "date"],
  Time: [1_000_000n, "time"],
  MicroTime: [1_000n, "time"],
  NanoTime: [1n, "time"],
  Timestamp: [1_000_000n, "both"],
  MicroTimestamp: [1_000n, "both"],
  NanoTimestamp: [1n, "both"],
};

/** A message may have Kafka Connect's envelope of `schema` and `payload`, or not. */
export function debeziumChanges(columns: readonly Column[], nullsMisfits: boolean, defaults?: unknown[]): ChangesOf {
  const rowOf = jsonRows(columns, nullsMisfits, defaults);
  const dates = columns.filter(({ logicalType }) => logicalType.type === "DATE");
  const ofDates = dates.map(({ name }): FieldSchema => ({ field: name, name: "io.debezium.time.Date" }));
  return (message, exact) => {
    const wrapped = isObject(message) && "payload" in message && !("op" in message);
    const payloadOf = (whole: unknown): unknown => (wrapped ? (whole as Row).payload : whole);
    const payload = payloadOf(message);
    // A tombstone follows a delete, so that Kafka can compact the key away.
    if (payload === null) return [];
    const op = isObject(payload) ? payload.op : undefined;
    if (op === "m") return [];
    if (op === "t") {
      const fix = "Start the job anew from a fresh snapshot. Empty a captured table with DELETE.";
      return { cause: "is a TRUNCATE, which does not tell the rows that it deletes", excerpt: "", fix, isLoss: true };
    }
    if (typeof op !== "string" || !Object.hasOwn(SIDES, op))
      return {
        cause: 'has no "op" of Debezium\'s',
        excerpt: show(message),
        fix: "For plain rows, use the format 'json'.",
      };
    const changes: Change[] = [];
    for (const side of SIDES[op]) {
      const record = (payload as Row)[side];
      if (!isObject(record) || (side === "before" && isPartial(record, (payload as Row).after)))
        return { cause: `has no whole "${side}" row`, excerpt: "", fix: FULL_ROWS, isLoss: side === "before" };
      const fields = (wrapped && fieldsOf((message as Row).schema, side)) || ofDates;
      if (op === "u" && side === "after") fillUnavailable(record, changes[0].row);
      try {
        const exactRecord = (): Row => decoded((payloadOf(exact()) as Row)[side] as Row, fields);
        changes.push({
          kind: side === "before" ? "delete" : "insert",
          row: rowOf(decoded(record, fields), exactRecord),
        });
      } catch (error) {
        const problem = problemOfMisfit(error);
        const isEncoded = !wrapped && /which is (TIME|DECIMAL)/.test(problem.cause);
        const fix =
          "Without its schema, Debezium's times and decimals have no unit. Set value.converter.schemas.enable=true.";
        return isEncoded ? { ...problem, fix } : problem;
      }
    }
    return changes;
  };
}

function isPartial(before: Row, after: unknown): boolean {
  if (Object.values(before).includes(UNAVAILABLE)) return true;
  return isObject(after) && Object.keys(after).some((name) => after[name] !== null && !Object.hasOwn(before, name));
}

/** An update leaves such a value as it was. */
function fillUnavailable(after: Row, before: Row): void {
  for (const name in after) if (after[name] === UNAVAILABLE) setField(after, name, before[name]);
}

function fieldsOf(schema: unknown, side: string): FieldSchema[] | undefined {
  const sides = (schema as FieldSchema | null)?.fields;
  const fields = Array.isArray(sides) ? sides.find((entry) => entry?.field === side)?.fields : undefined;
  return Array.isArray(fields) ? fields : undefined;
}

/** Puts text in the place of the times and decimals that Debezium writes as counts and bytes. */
function decoded(record: Row, fields: FieldSchema[]): Row {
  for (const schema of fields) {
    if (typeof schema?.name !== "string" || !schema.field || !Object.hasOwn(record, schema.field)) continue;
    const [value, type] = [record[schema.field], schema.name.slice(schema.name.lastIndexOf(".") + 1)];
    const text = value instanceof NumberText ? value.text : String(value);
    if (Object.hasOwn(TIME_TYPES, type) && /^-?\d+$/.test(text))
      setField(record, schema.field, timeText(BigInt(text), ...TIME_TYPES[type]) ?? value);
    else if (type === "Decimal" && typeof value === "string")
      setField(record, schema.field, decimalText(value, Number(schema.parameters?.scale)));
    else if (type === "VariableScaleDecimal" && isObject(value) && typeof value.value === "string") {
      const scale = value.scale instanceof NumberText ? value.scale.text : value.scale;
      setField(record, schema.field, decimalText(value.value, Number(scale)));
    }
  }
  return record;
}

function timeText(count: bigint, unitNanos: bigint, part: "date" | "time" | "both"): string | undefined {
  const nanos = count * unitNanos;
  const fraction = ((nanos % 1_000_000_000n) + 1_000_000_000n) % 1_000_000_000n;
  const date = new Date(Number((nanos - fraction) / 1_000_000n));
  if (Number.isNaN(date.getTime()) || (part === "time" && (nanos < 0n || nanos >= DAY_NANOS))) return undefined;
  const [day, clock] = date.toISOString().slice(0, -5).split("T");
  const time = `${clock}.${String(fraction).padStart(9, "0")}`.replace(/\.?0+$/, "");
  return part === "date" ? day : part === "time" ? time : `${day} ${time}`;
}

function decimalText(base64: string, scale: number): string {
  const bytes = Buffer.from(base64, "base64");
  const value = BigInt.asIntN(bytes.length * 8, BigInt(`0x0${bytes.toString("hex")}`));
  if (!(scale > 0 && scale < 1_000)) return scale === 0 ? String(value) : `${value}e${-scale}`;
  const digits = String(value < 0n ? -value : value).padStart(scale + 1, "0");
  return `${value < 0n ? "-" : ""}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}

/** An update goes out as a delete and an insert, as Flink writes it. `row` is JSON. */
export function debeziumMessage(kind: Change["kind"], row: string): string {
  return kind === "insert" ? `{"before":null,"after":${row},"op":"c"}` : `{"before":${row},"after":null,"op":"d"}`;
}
