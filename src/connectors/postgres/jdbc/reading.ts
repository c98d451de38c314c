// Finds the columns that a 'jdbc' table declares, and turns the server's texts into their values.
import { Misfit } from "../../../schema/convert.ts";
import { inField } from "../../../schema/from-js.ts";
import type { Column as Declared } from "../../../schema/types.ts";
import type { Value } from "../../../schema/values.ts";
import { assertHolds, valueOfText } from "../column-values.ts";
import type { TextRow } from "../database.ts";
import { type Column, columnsOf, type Table } from "../table.ts";
import { findColumn } from "./names.ts";

export const BAD_ROW_FIX = "Correct the row, or declare a type that holds its values.";

export function columnsFor(table: Table, declared: Declared[]): Column[] {
  return declared.map((own) => {
    const column = findColumn(table, own.name, true) ?? columnsOf(table, [own.name])[0];
    assertHolds(table.quoted, column, own);
    return column;
  });
}

/** The reader gives a row's values, or else what is wrong with it. */
export function valuesReader(columns: Column[], declared: Declared[]): (row: TextRow) => Value[] | string {
  const readers = declared.map(({ logicalType }, at) => {
    const read = valueOfText(columns[at].kind, logicalType);
    return (text: unknown): Value => {
      if (text !== null) return read(text as string);
      if (logicalType.nullable) return null;
      throw new Misfit(logicalType, null);
    };
  });
  return (row) => {
    try {
      return readers.map((read, at) => inField(declared[at].name, read, row[at]));
    } catch (error) {
      if (error instanceof Misfit) return `${error.cause}.`;
      throw error;
    }
  };
}
