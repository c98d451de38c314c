// Makes a table of a source: its event time, its computed columns and its bad rows.
import { isMillraceError } from "../../base/errors.ts";
import type { Row } from "../../operators/tables/rows.ts";
import type { Source } from "../../runtime/source.ts";
import { isTimestamp, type Value } from "../../schema/values.ts";
import { cannotRun, columnsOf, type Expression } from "../plan/expression.ts";
import { Program } from "./compile.ts";
import { type RecordTable, rowMaker } from "./records.ts";

/** Gives a record's event time in epoch milliseconds. `time` is an expression over the table's columns. */
export function eventTimeOf(table: RecordTable, time: Expression): (record: unknown) => number | null {
  if (!isTimestamp(time.type))
    throw cannotRun(
      `The WATERMARK of ${table.name}, which is for a ${time.type.sql},`,
      undefined,
      "Give it a TIMESTAMP or TIMESTAMP_LTZ of up to 6 digits.",
    );
  const read = columnsOf(time);
  const make = rowMaker(table, (index) => read.includes(index));
  const program = new Program({ now: Date.now });
  const compute = program.build<(row: Row) => Value>(
    "row",
    `return ${program.code(
      time,
      table.columns.map((_, index) => `row[${index + 1}]`),
    )};`,
  );
  return (record) => {
    const micros = compute(make(record));
    return micros === null ? null : Math.floor(Number(micros) / 1000);
  };
}

/** The source without the records for which `make` throws. Each is counted, as one that cannot be parsed is. */
export function withoutMisfits<Record>(source: Source<Record>, make: (record: unknown) => unknown): Source<Record> {
  return Object.assign(Object.create(source), {
    async *read(...[split, position, context]: Parameters<Source<Record>["read"]>) {
      for await (const batch of source.read(split, position, context)) {
        const kept = [...batch.records.keys()].filter((index) => {
          try {
            return make(batch.records[index]);
          } catch (error) {
            if (!isMillraceError(error)) throw error;
            const place = batch.locate?.(index);
            return void context.skipped(
              place ? `${place}: ${error.message}` : error.message,
              batch.records[index],
              place,
            );
          }
        });
        yield {
          ...batch,
          records: kept.map((index) => batch.records[index]),
          locate: batch.locate && ((index: number) => batch.locate?.(kept[index])),
        };
      }
    },
  });
}
