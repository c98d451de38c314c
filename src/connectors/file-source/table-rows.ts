// Turns the records of one file into the rows, or the changes, of a declared table.

import { basename } from "node:path";
import type { CsvLayout } from "../../formats/csv/csv.ts";
import { declaredFields } from "../../formats/csv/header.ts";
import { type TypedColumn, typedRows } from "../../formats/csv/typed-rows.ts";
import { debeziumChanges, debeziumUpserts } from "../../formats/debezium.ts";
import { checkedValue, csvValue, jsonRows, problemOfMisfit, renamedValue } from "../../formats/declared-rows.ts";
import { badRecord, type Problem } from "../../formats/errors.ts";
import type { Declared, RawBatch, Shortcut } from "../../formats/format.ts";
import { parseWithNumberTexts } from "../../formats/json/parse.ts";
import { isObject, Misfit } from "../../schema/convert.ts";
import { fromJs } from "../../schema/from-js.ts";
import { matchNames } from "../../schema/names.ts";
import type { Column, Row } from "../../schema/types.ts";
import type { GuardedTable } from "../file-guard.ts";
import { type DeclaredTable, isOn, setField, storedColumns, type UsedColumns } from "../kit/index.ts";
import type { FileSplit, TableReading } from "./file-reader.ts";
import type { InputFile } from "./input-file.ts";
import { foldersOf } from "./partitions.ts";
import type { Input } from "./records.ts";

type Split = Omit<FileSplit, "id">;
type RowOf = (record: Row, exact: () => unknown) => Row;

export const FILE_METADATA: Record<string, (file: InputFile) => unknown> = {
  "file.path": ({ path }) => path,
  "file.name": ({ path }) => basename(path),
};

export function declaredOf(columns: readonly Column[]): Omit<Declared, "inFolders"> {
  return {
    names: columns.map(({ name }) => name),
    texts: columns.map(({ logicalType: { type } }) => !/INT|DECIMAL|FLOAT|DOUBLE|BOOLEAN|DATE|TIME/.test(type)),
  };
}

export function tableReading(table: GuardedTable, used?: UsedColumns): TableReading {
  const declared = declaredOf(storedColumns(table));
  return {
    declared,
    guarded: table.guard?.store,
    timed: table.watermark !== undefined,
    declaredAt: (path) => withFolders(declared, foldersOf(path, path, "/")),
    rowsOf: (input, split) => ({ ...input, batches: (bad) => batchesOf(table, input, split, bad, used) }),
  };
}

function withFolders(declared: Omit<Declared, "inFolders">, folders: { name: string }[]): Declared {
  const found = matchNames(
    declared.names,
    folders.map(({ name }) => name),
  );
  return { ...declared, inFolders: found.map((name) => name !== undefined) };
}

async function* batchesOf(
  table: DeclaredTable,
  input: Input,
  split: Split,
  bad: (offset: number, problem: Problem) => void,
  used: UsedColumns | undefined,
): AsyncGenerator<RawBatch> {
  const { format } = table.options;
  const columns = storedColumns(table);
  const inFolders = folderTexts(columns, split);
  const nullsMisfits = isOn(table, "json.ignore-parse-errors");
  const changesOf =
    format === "debezium-json" &&
    (table.key ? debeziumUpserts(columns, table.key, inFolders) : debeziumChanges(columns, false, inFolders));
  const rowOf = format === "json" ? jsonRows(columns, nullsMisfits, inFolders) : rowMaker(columns, split, inFolders);
  const metadata = (table.metadata ?? []).map(({ column, key }) => [column, FILE_METADATA[key](split.file)] as const);

  let [offset, exactOffset] = [0, -1];
  let exactRecord: unknown;
  const exact = (): unknown => {
    if (exactOffset !== offset && split.format === "jsonl")
      exactRecord = parseWithNumberTexts(String(input.textOf(offset, undefined)).replace(/^\ufeff/, ""));
    exactOffset = offset;
    return exactRecord;
  };
  const shortcut = used && split.format === "csv" ? csvShortcut(table, split, used) : undefined;
  for await (const { records, offsets, position } of input.batches(bad, shortcut)) {
    if (shortcut && records.every((record) => Array.isArray(record))) {
      yield { records, offsets, position };
      continue;
    }
    const made: RawBatch = { records: [], offsets: [], position };
    for (let at = 0; at < records.length; at++) {
      const record = records[at];
      offset = offsets[at];
      exactRecord = record;
      if (shortcut && Array.isArray(record)) {
        made.records.push(record);
        made.offsets.push(offset);
      } else if (changesOf) {
        const changes = changesOf(record, exact);
        if (Array.isArray(changes)) {
          made.records.push(...changes);
          made.offsets.push(...changes.map(() => offset));
        } else if (changes.isLoss) {
          await input.preparePlaces?.();
          throw badRecord(input.placeOf(offset), changes, false);
        } else bad(offset, changes);
      } else if (format === "json" && !isObject(record)) bad(offset, { cause: "is not an object", excerpt: "" });
      else {
        try {
          made.records.push(rowOf(record as Row, exact));
          made.offsets.push(offset);
        } catch (error) {
          bad(offset, problemOfMisfit(error));
        }
      }
    }
    for (const [column, value] of metadata)
      for (const record of made.records) {
        const row = changesOf ? (record as { row?: Row }).row : record;
        if (row && !Array.isArray(row)) setField(row as Row, column, value);
      }
    yield made;
  }
}

function csvShortcut(table: DeclaredTable, split: Split, used: UsedColumns): Shortcut | undefined {
  const [stored, layout] = [storedColumns(table), split.layout as CsvLayout];
  const [inFolders, own] = [folderTexts(stored, split), csvColumns(stored, split)];
  const typed = (column: Column, index: number): TypedColumn => {
    const [at, take] = [stored.indexOf(column), fromJs(column.logicalType)];
    const key = table.metadata?.find((each) => each.column === column.name)?.key;
    if (key !== undefined) return { value: take(FILE_METADATA[key](split.file)) };
    const from = own[at];
    if (!from) return { value: take(checkedValue(column)(inFolders[at])) };
    const plain = csvValue(column, from.decimal, from.dateOrder);
    return { from, type: column.logicalType, used: used(index), convert: (text) => take(plain(text)) };
  };
  try {
    return typedRows(layout, table.columns.map(typed));
  } catch (error) {
    // A folder's value does not fit. That is reported for each row, with its place.
    if (error instanceof Misfit) return undefined;
    throw error;
  }
}

/** By declared column: the file's own, if it has one. */
function csvColumns(
  columns: Column[],
  { layout, file, folders = [] }: Split,
): (CsvLayout["columns"][number] | undefined)[] {
  const { names, columns: own, verbatim } = layout as CsvLayout;
  const fields = declaredFields(withFolders(declaredOf(columns), folders), names, file, verbatim);
  return fields.map((field) => own.find((column) => column.field === field));
}

/** By column. Undefined for one that no folder names. */
function folderTexts(columns: Column[], { folders = [] }: Split): (string | null | undefined)[] {
  return matchNames(
    columns.map(({ name }) => name),
    folders.map(({ name }) => name),
  ).map((found) => folders.find(({ name }) => name === found)?.text);
}

/** For the formats whose records all have the same fields. */
function rowMaker(columns: Column[], split: Split, inFolders: unknown[]): RowOf {
  let values: ((record: Row) => unknown)[] | undefined;
  return (record) => {
    values ??= ownValues(columns, split, record, inFolders).map((own, at) => {
      if (own) return own;
      const value = checkedValue(columns[at])(inFolders[at]);
      return () => value;
    });
    const row: Row = {};
    for (let at = 0; at < columns.length; at++) setField(row, columns[at].name, values[at](record));
    return row;
  };
}

/** By column: how to take its value from a record like `first`, unless the file lacks it. */
function ownValues(
  columns: Column[],
  split: Split,
  first: Row,
  inFolders: unknown[],
): (((record: Row) => unknown) | undefined)[] {
  const { format } = split;
  if (format === "text") {
    return columns.map(({ logicalType: { type } }, at) => {
      if (inFolders[at] !== undefined) return undefined;
      return (line) => (type === "VARBINARY" ? Buffer.from(String(line)) : line);
    });
  }
  if (format === "csv") {
    return csvColumns(columns, split).map((found, at) => {
      const convert = found && csvValue(columns[at], found.decimal, found.dateOrder);
      return convert && ((record) => convert(record[found.name]));
    });
  }
  return matchNames(
    columns.map(({ name }) => name),
    Object.keys(first),
  ).map((key, at) => {
    const rename = renamedValue(columns[at].logicalType);
    if (key === undefined) return undefined;
    return rename ? (record) => rename(record[key]) : (record) => record[key];
  });
}
