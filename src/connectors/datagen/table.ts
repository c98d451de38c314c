// The connector 'datagen': made-up rows, each of which depends on its index alone, so that a restart repeats it.
import type { LogicalType, Row } from "../../schema/types.ts";
import { generate } from "../generate.ts";
import { type DeclaredTable, FLAG, matching, setField, type TableConnector } from "../kit/index.ts";
import { type Field, fieldOf } from "./fields.ts";

const DEFAULT_ROWS_PER_SECOND = 10_000;
const WHOLE = matching(/^-?\d{1,19}$/, "a whole number");
const NUMBER = matching(/^-?\d{1,38}(\.\d{1,38})?$/, "a number");

export const datagenTable: TableConnector = {
  required: [],
  example: "",
  options: {
    "rows-per-second": matching(/^[1-9]\d{0,14}$/, "a whole number above zero"),
    "number-of-rows": matching(/^\d{1,15}$/, "a whole number"),
  },
  optionsFor: ({ columns }) =>
    Object.fromEntries(columns.flatMap(({ name, logicalType }) => fieldOptions(`fields.${name}`, logicalType))),
  check: (table) => void fieldsOf(table),

  source(table) {
    const { options, columns } = table;
    const fields = fieldsOf(table);
    const make = (index: number): Row => {
      const row: Row = {};
      for (let at = 0; at < fields.length; at++) setField(row, columns[at].name, fields[at].valueAt(index));
      return row;
    };
    const count = Math.min(
      Number(options["number-of-rows"] ?? Number.POSITIVE_INFINITY),
      ...fields.flatMap((field) => field.count ?? []),
    );
    const perSecond = rowsPerSecond(table);
    // A table that ends has no reason to wait, unless it is asked to.
    const paced = count === Number.POSITIVE_INFINITY || "rows-per-second" in options;
    return { changes: false, source: generate(make, paced ? { count, perSecond } : { count }) };
  },
};

function rowsPerSecond({ options }: DeclaredTable): number {
  return Number(options["rows-per-second"] ?? DEFAULT_ROWS_PER_SECOND);
}

function fieldsOf(table: DeclaredTable): Field[] {
  const setting = { options: table.options, perSecond: rowsPerSecond(table) };
  return table.columns.map(({ name, logicalType }) => fieldOf(`fields.${name}`, logicalType, setting));
}

function fieldOptions(path: string, logical: LogicalType): [string, TableConnector["options"][string]][] {
  const { type, elementType, keyType, valueType, fields = [] } = logical;
  const own = {
    kind: matching(/^(random|sequence)$/, "'random' or 'sequence'"),
    "null-rate": matching(/^(0(\.\d+)?|1(\.0+)?)$/, "a number from 0 to 1"),
    ...(/INT|DECIMAL|FLOAT|DOUBLE|VARCHAR/.test(type) && { start: WHOLE, end: WHOLE }),
    ...(/INT|DECIMAL|FLOAT|DOUBLE/.test(type) && { min: NUMBER, max: NUMBER }),
    ...(/^(VAR|ARRAY|MAP)/.test(type) && { length: matching(/^\d{1,6}$/, "a whole number below a million") }),
    ...(type.startsWith("VAR") && { "var-len": FLAG }),
    ...(type.startsWith("TIMESTAMP") && { "max-past": matching(/^\d+\s*[a-z]*$/i, "a duration such as '5 s'") }),
  };
  return [
    ...Object.entries(own).map(([name, rule]): [string, typeof rule] => [`${path}.${name}`, rule]),
    ...(elementType ? fieldOptions(`${path}.element`, elementType) : []),
    ...(keyType ? fieldOptions(`${path}.key`, keyType) : []),
    ...(valueType ? fieldOptions(`${path}.value`, valueType) : []),
    ...fields.flatMap(({ name, fieldType }) => fieldOptions(`${path}.${name}`, fieldType)),
  ];
}
