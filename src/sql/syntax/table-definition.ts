// Reads the columns, constraints and options of CREATE TABLE.
import { checkTable } from "../../connectors/registry.ts";
import type { TableDefinition } from "../../protocol/sql.ts";
import { type DeclaredTable, isProcessingTime } from "../../schema/declared-table.ts";
import { type Column, INSTANT, isNested, TIMESTAMP, typeText } from "../../schema/types.ts";
import type { Cursor } from "./cursor.ts";
import { parseType } from "./data-types.ts";
import { notSupported } from "./not-supported.ts";
import { type Mention, mention, parseComputed, parseWatermark, refusedAt } from "./table-expressions.ts";

/** The list of columns as it is read. A clause may name a column that comes after it. */
interface Draft extends Required<Pick<DeclaredTable, "columns" | "metadata" | "computed">> {
  /** Every column's name, by its lower case. */
  names: Map<string, string>;
  key?: Mention[];
  watermark?: { column: Mention; delayMs: number };
}

/** Reads what follows the name in CREATE TABLE. */
export function parseTableDefinition(cursor: Cursor): TableDefinition {
  const refuseCopy = (): void => {
    if (cursor.sees("AS") || cursor.sees("LIKE"))
      throw notSupported("CREATE TABLE with AS or LIKE", "List the columns, and then INSERT INTO the table.");
  };
  refuseCopy();
  cursor.expect("(");
  const draft: Draft = { columns: [], metadata: [], computed: [], names: new Map() };
  cursor.list(() => parseElement(cursor, draft));
  const { columns, metadata, computed, key, watermark } = draft;
  if (columns.length === metadata.length) throw cursor.error("A table needs a column that is stored in it.", -1);
  if (cursor.accept("COMMENT")) cursor.string("a comment");
  const partitionBy = cursor.accept("PARTITIONED BY (") ? cursor.list(() => mention(cursor)) : undefined;
  refuseCopy();
  const table: DeclaredTable = {
    columns,
    options: parseOptions(cursor),
    ...(key && { key: storedColumns(cursor, draft, key, "PRIMARY KEY") }),
    ...(partitionBy && { partitionBy: storedColumns(cursor, draft, partitionBy, "PARTITIONED BY") }),
    ...(metadata.length > 0 && { metadata }),
    ...(computed.length > 0 && { computed }),
    ...(watermark && { watermark: { ...watermark, column: timeColumn(cursor, draft, watermark.column) } }),
  };
  refuseCopy();
  checkTable(table);
  return { kind: "table", ...table };
}

function parseOptions(cursor: Cursor): Record<string, string> {
  cursor.expect("WITH (");
  const options = new Map<string, string>();
  // These errors do not quote what they found, which may be a password or a part of one.
  do {
    if (cursor.peek()?.kind !== "string") throw cursor.error("Expected an option in single quotes.");
    const key = cursor.string("an option");
    if (options.has(key)) throw cursor.error(`The option '${key}' is given twice.`, -1);
    if (!cursor.accept("=")) throw cursor.error('Expected "=".');
    if (cursor.peek()?.kind !== "string") throw cursor.error("Expected the option's value in single quotes.");
    options.set(key, cursor.string("its value"));
  } while (cursor.accept(","));
  if (!cursor.accept(")")) throw cursor.error(`Expected "," or ")". Within a value, write a quote twice.`);
  return Object.fromEntries(options);
}

function parseElement(cursor: Cursor, draft: Draft): void {
  if (cursor.sees("WATERMARK FOR")) {
    if (draft.watermark) throw cursor.error("A table has one WATERMARK at most.");
    draft.watermark = parseWatermark(cursor);
    return;
  }
  const constrained = cursor.accept("CONSTRAINT");
  if (constrained) cursor.name();
  if (constrained || cursor.sees("PRIMARY KEY")) {
    parseKey(cursor, draft, () => {
      cursor.expect("(");
      return cursor.list(() => mention(cursor));
    });
  } else parseColumn(cursor, draft);
}

function parseKey(cursor: Cursor, draft: Draft, columns: () => Mention[]): void {
  if (draft.key)
    throw cursor.error("A table has one PRIMARY KEY at most. For several columns, write PRIMARY KEY (a, b).");
  cursor.expect("PRIMARY KEY");
  draft.key = columns();
  cursor.expect("NOT ENFORCED");
}

function parseColumn(cursor: Cursor, draft: Draft): void {
  const own = mention(cursor);
  const { name } = own;
  if (draft.names.has(name.toLowerCase())) throw cursor.error(`The column ${name} is declared twice.`, -1);
  const position = draft.names.size;
  draft.names.set(name.toLowerCase(), name);
  if (cursor.accept("AS")) {
    draft.computed.push({ name, expression: parseComputed(cursor), position });
    if (cursor.accept("COMMENT")) cursor.string("a comment");
    return;
  }
  const logicalType = parseType(cursor);
  if (cursor.accept("METADATA")) {
    const key = cursor.accept("FROM") ? cursor.string("a metadata key") : name;
    draft.metadata.push({ column: name, key, virtual: cursor.accept("VIRTUAL") });
  }
  if (cursor.sees("PRIMARY KEY")) parseKey(cursor, draft, () => [own]);
  draft.columns.push({ name, logicalType, comment: cursor.accept("COMMENT") ? cursor.string("a comment") : null });
}

/** The column's name as it is declared, and the column itself unless it is computed. */
function find(cursor: Cursor, draft: Draft, { name, index }: Mention, clause: string): [string, Column | undefined] {
  const declared = draft.names.get(name.toLowerCase());
  if (declared !== undefined) return [declared, draft.columns.find((column) => column.name === declared)];
  const fix = `Name one of ${[...draft.names.values()].slice(0, 20).join(", ")}.`;
  throw refusedAt(cursor, index, `${clause} names ${name}, which is no column of the table`, fix);
}

function storedColumns(cursor: Cursor, draft: Draft, mentions: Mention[], clause: string): string[] {
  const names = new Set<string>();
  for (const mentioned of mentions) {
    const [name, column] = find(cursor, draft, mentioned, clause);
    const refuse = (cause: string, fix: string): Error =>
      refusedAt(cursor, mentioned.index, `${clause} names ${name}${cause}`, fix);
    if (names.has(name)) throw refuse(" twice", "Name it once.");
    if (!column || draft.metadata.some((entry) => entry.column === name))
      throw refuse(`, which is ${column ? "metadata" : "computed"}`, "Name a column that is stored in the table.");
    if (clause === "PARTITIONED BY" && (isNested(column.logicalType) || column.logicalType.type === "VARBINARY"))
      throw refuse(`, which is ${typeText(column.logicalType)}`, "Name a column of text, numbers or times.");
    names.add(name);
  }
  return [...names];
}

/** A computed column's type is not known before a query is planned. */
function timeColumn(cursor: Cursor, draft: Draft, mentioned: Mention): string {
  const [name, column] = find(cursor, draft, mentioned, "WATERMARK");
  if (draft.computed.some((own) => own.name === name && isProcessingTime(own.expression)))
    throw refusedAt(
      cursor,
      mentioned.index,
      `WATERMARK names ${name}, which is PROCTIME()`,
      "Name a time that the rows have, which a restart does not change.",
    );
  if (!column || [TIMESTAMP, INSTANT].includes(column.logicalType.type)) return name;
  throw refusedAt(
    cursor,
    mentioned.index,
    `WATERMARK names ${name}, which is ${typeText(column.logicalType)}`,
    `Name a TIMESTAMP or TIMESTAMP_LTZ column. It may be computed, as in event_time AS TO_TIMESTAMP_LTZ(${name}, 3).`,
  );
}
